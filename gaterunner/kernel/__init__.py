"""The kernel: confine one planned call, watch it, and return its result.

With `policy/`, which decides, and `util/`, this is all that must be right for a gate to be confined::

    core.py       Kernel: what outlasts a call
    call.py       one call: plan, confine, supervise, result
    observer.py   how a service looks on, without the kernel knowing it
    sandbox/      choose a runner, check the folders that a service supplies, keep a sandbox prepared
    launcher/     the separate program that builds the sandbox and starts the gate
    supervise/    the deadline, the limits, the output and its mask, the sweep of protected paths

Services import only from here: the names below, and these modules::

    nofollow.py   walk, copy and measure through no link
    spills.py     the files that hold all of a run's output
    leftovers.py  folders that are removed even after a kill
    writeback.py  a fixer's writes
    connect.py    start and stop proxy/, which serves `connect`
"""

from .cancel import Cancel
from .core import Kernel
from .launcher import linux
from .observer import Observer, Run
from .sandbox.bwrap import PRIVATE as BWRAP_PRIVATE
from .sandbox.bwrap import borrowed_at
from .sandbox.choose import Unavailable
from .sandbox.host import Host
from .sandbox.places import STORE, Places
from .sandbox.seccomp import version as libseccomp_version
from .sandbox.spec import cache_as_seen, workspace_as_seen
from .sandbox.strategy import ABI_RENAME, ABI_SOCKET_FILES, Strategy, bwrap_remedy
from .sandbox.supply import Scratch, Supply
from .supervise.cgroup import usable_cgroup
from .supervise.output import Ends, Stream

__all__ = [
    "ABI_RENAME",
    "ABI_SOCKET_FILES",
    "BWRAP_PRIVATE",
    "STORE",
    "Cancel",
    "Ends",
    "Host",
    "Kernel",
    "Observer",
    "Places",
    "Run",
    "Scratch",
    "Strategy",
    "Stream",
    "Supply",
    "Unavailable",
    "borrowed_at",
    "bwrap_remedy",
    "cache_as_seen",
    "libseccomp_version",
    "linux",
    "usable_cgroup",
    "workspace_as_seen",
]
