"""The policy and a request, as values."""

from __future__ import annotations

from gaterunner.util.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FILE_NAME = "gaterunner.toml"
READ_ONLY, SCRATCH, WORKSPACE_WRITE, DANGER = MODES = (
    "read-only",
    "scratch",
    "workspace-write",
    "danger-full-access",
)  # narrowest first
RUNNERS = ("bwrap", "landlock")
REPORTS = ("junit", "go", "jest", "cargo", "unittest")
PRIVATES = ("loopback", "shm")
GAPS = ("protected-paths", "hidden-paths", "host-sockets", "other-processes", "file-metadata")


def wider(mode: str, than: str) -> bool:
    return MODES.index(mode) > MODES.index(than)


class Limits(Record):
    timeout_s: float
    max_timeout_s: float
    output_bytes: int
    spill_bytes: int
    memory: int
    processes: int
    tmp_bytes: int
    cache_bytes: int
    max_args: int
    max_arg_chars: int
    output_loop: str


class Env(Record):
    passed: tuple[str, ...]
    set: dict[str, str]


class Fault(Record):
    name: str
    write: dict[str, str] | None = None
    patch: str | None = None
    expect: str | None = None


class Gate(Record):
    name: str
    script: str
    env: Env
    description: str = ""
    argv: tuple[str, ...] = ()
    allow_args: tuple[str, ...] = ()
    inputs: tuple[str, ...] | None = None  # None is everything
    needs: tuple[str, ...] = ()
    mode: str | None = None
    timeout_s: float | None = None
    faults: tuple[Fault, ...] = ()
    report: str | None = None  # one of REPORTS
    cache: bool = False
    outputs: tuple[str, ...] = ()
    connect: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    manual: bool = False
    may_fail: tuple[str, ...] = ()  # ids or globs of tests that are known to fail


class Policy(Record):
    """The effective policy: the defaults, then the file, then the operator's options."""

    workspace: str  # its real path
    state: str
    file: str  # where the policy is, or would be
    given: dict[str, Any]  # what the file says, normalised; empty without one
    options: dict[str, Any]  # what the operator overrode
    mode: str
    roots: tuple[str, ...]
    runner: str
    accept_gaps: tuple[str, ...]
    network: str
    scratch: str
    borrow: tuple[str, ...]
    read: tuple[str, ...]
    write: tuple[str, ...]
    protect: tuple[str, ...]
    hide: tuple[str, ...]
    judges: tuple[str, ...]
    tests: tuple[str, ...]
    require_tests: bool
    connect: tuple[str, ...]
    private: tuple[str, ...]
    allow_syscalls: tuple[str, ...]
    interpreters: dict[str, str]
    env: Env
    limits: Limits
    gates: dict[str, Gate]
    trusted: bool = False  # the operator wrote it or pinned it
    pinned: bool = False
    home: str = ""  # the checkout whose pin covers this workspace; else the workspace itself
    unsearched: tuple[str, ...] = ()  # from the pin: folders that a `**` in `judges` or `tests` does not enter
    tracked: tuple[str, ...] | None = None  # from the pin: the files named like secrets that git tracked
    alternates: tuple[str, ...] = ()  # from the pin: the folders of git objects that this clone borrows
    # The grants that were trusted after a Runner or a server started: by gate, or under None if they hold for all.
    withheld: dict[str | None, list[str]] = {}  # noqa: RUF012  (never changed)


class Request(Record):
    """What a caller asks for, unchecked: any field may hold anything."""

    script: Any = None
    argv: Any = ()
    gate: Any = None
    cwd: Any = None
    mode: Any = None
    timeout_s: Any = None


class Call(Record):
    """An admitted request."""

    script: str  # its real path
    spelled: str  # as it was named, made absolute
    interpreter: str
    argv: tuple[str, ...]
    gate: Gate | None
    cwd: str
    mode: str
    timeout_s: float
