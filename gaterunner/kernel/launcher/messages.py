"""The messages that gaterunner, a monitor and a gate's process send one another.

They travel as marshalled dicts and tuples. Import this module for type checking only: it is how mypy
compares what one process sends with what another reads, and importing typing would slow every start.
"""

from typing import Literal, NotRequired, TypedDict

LandlockRule = tuple[str, int, bool]  # a path, its rights, and whether it must exist
BrokeredCall = tuple[str, list[str]]  # the broker's action, and the names of the call's arguments
Command = tuple[bytes, list[bytes], dict[bytes, bytes]]  # cwd, argv, environment
NotStarted = tuple[Literal["cwd", "exec"], str]  # the step that failed, and the error's text


class BwrapSpec(TypedDict):
    """How to run bwrap, and what the monitor must then find inside."""

    argv: list[str]
    unshared: list[str]  # namespaces, as /proc/PID/ns names them
    binds: dict[str, str]  # a path inside, and the host's path that must be mounted there
    read_only: list[str]
    writable: list[str]
    private: list[str]  # paths that must not show the host's file system
    devices: list[str]
    blank: str  # an empty folder, to mount over hidden ones
    hidden: list[str]
    frozen: NotRequired[dict[str, list[str]]]  # folders whose entries must stay as they are, with their hidden names
    layered: NotRequired[dict[str, str]]  # read-only folders that the gate may write, with where its writes go


class LandlockRules(TypedDict):
    handled: int  # the file rights that are denied wherever no rule grants them
    scoped: int
    file_rights: int  # the rights that make sense on something other than a folder
    paths: list[LandlockRule]
    denied_ports: NotRequired[int]  # network rights that are denied for every port


class LoopbackSpec(TypedDict):
    # Who judges a connect to a Unix socket. "kernel": Landlock does. "own": the broker allows the socket files
    # in `folder`. "any": the broker allows all, as the operator has accepted that gap.
    unix_connect: Literal["kernel", "own", "any"]
    folder: str  # the run's, where only the gate makes sockets


class ShmSpec(TypedDict):
    folder: str  # stands for /dev/shm
    granted: list[str]  # paths below /dev/shm that are really the host's


class BrokerSpec(TypedDict):
    calls: dict[int, BrokeredCall]  # by system call number
    writable: list[str]  # where a file's metadata may change
    hidden: list[str]
    set_id_allowed: NotRequired[list[str]]  # if present, only these file systems may hold a new set-uid file
    fallback: NotRequired[bytes]  # if present, the filter to use where this host allows no broker
    loopback: NotRequired[LoopbackSpec]
    shm: NotRequired[ShmSpec]


class ConnectSpec(TypedDict):
    """The listening sockets that the monitor makes for `connect`."""

    places: dict[str, int | str]  # each one's name, and the loopback port or the path at which the gate finds it
    folder: str  # where the Unix sockets are really bound


class Assignment(TypedDict):
    """gaterunner's first message: the run's folder, which it is about to make, and which the monitor must remove."""

    folder: str  # "" if the run needs none on the host


class SandboxSpec(TypedDict):
    """The second message: build this, and confine a process in it."""

    bwrap: BwrapSpec | None
    landlock: LandlockRules | None
    seccomp: bytes | None  # None: the gate is not confined at all
    broker: BrokerSpec | None
    folders: list[str]  # to make, in this order. The last must be one that the gate may write
    files: dict[str, bytes]
    traced: bool
    rlimits: NotRequired[dict[str, int]]
    connect: NotRequired[ConnectSpec]


class Orders(TypedDict):
    """The third message: guard these paths, and have this command ready. Nothing starts yet."""

    command: Command
    protected: tuple[str, ...]
    hidden: tuple[str, ...]
    immovable: tuple[str, ...]


class Start(TypedDict):
    """The last message: start the gate. It follows the ledger's row, which is written while the monitor guards."""

    deadline: float  # on the monotonic clock. The monitor then ends the gate by itself


class Ready(TypedDict):
    """The gate's process is confined, and waiting. Process ids are the host's."""

    monitor: int
    gate: int
    helpers: list[int]  # bwrap's processes, which are no part of the gate
    # The descriptors that follow this message: a socket for each of these names, and then that many tables.
    listeners: list[str]
    ipc_tables: int


class Ended(TypedDict):
    """The gate, and all that it started, is gone."""

    status: int  # the wait status of its first process
    killed: bool  # by the monitor
    not_started: NotStarted | None
    cpu_s: float
    max_rss_bytes: int
    refused: list[str]  # the first few TCP addresses that the broker kept it from


Failed = tuple[Literal["failed"], str]
FirstReport = tuple[Literal["ready"], Ready] | Failed
LastReport = tuple[Literal["ended"], Ended] | Failed
ToMonitor = Assignment | SandboxSpec | Orders | Start | Literal["terminate"]
Message = ToMonitor | FirstReport | LastReport | Command | NotStarted
