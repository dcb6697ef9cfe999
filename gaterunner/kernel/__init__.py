"""The kernel: confine one planned call, watch it, and return its result.

With `policy/`, which decides, and `util/`, this is all that must be right for a gate to be confined::

    core.py       Kernel: what outlasts a call
    call.py       one call: plan, confine, supervise, result
    observer.py   how a service looks on, without the kernel knowing it
    spills.py     the files that hold all of a run's output; leftovers.py clears up after a kill
    supervise/    the deadline, the limits, the output cap, the sweep of protected paths
    sandbox/      choose a runner, describe the sandbox to it, keep one prepared
    launcher/     the separate program that builds the sandbox and starts the gate

Services import only the names below.
"""

from . import leftovers, spills
from .cancel import Cancel
from .core import Kernel
from .observer import Observer, Run
from .sandbox.host import Host
from .sandbox.pool import Unavailable
from .sandbox.strategy import Strategy
from .supervise.cgroup import hard_limits

__all__ = [
    "Cancel",
    "Host",
    "Kernel",
    "Observer",
    "Run",
    "Strategy",
    "Unavailable",
    "hard_limits",
    "leftovers",
    "spills",
]
