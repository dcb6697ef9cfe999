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

from . import leftovers, nofollow, spills
from .cancel import Cancel
from .core import Kernel
from .launcher import linux
from .observer import Observer, Run
from .sandbox.bwrap import borrowed_at
from .sandbox.choose import Unavailable
from .sandbox.host import Host
from .sandbox.places import STORE, Places
from .sandbox.spec import cache_as_seen, workspace_as_seen
from .sandbox.strategy import Strategy
from .sandbox.supply import MAX_CHANGES, Scratch, Supply
from .supervise.cgroup import hard_limits

__all__ = [
    "MAX_CHANGES",
    "STORE",
    "Cancel",
    "Host",
    "Kernel",
    "Observer",
    "Places",
    "Run",
    "Scratch",
    "Strategy",
    "Supply",
    "Unavailable",
    "borrowed_at",
    "cache_as_seen",
    "hard_limits",
    "leftovers",
    "linux",
    "nofollow",
    "spills",
    "workspace_as_seen",
]
