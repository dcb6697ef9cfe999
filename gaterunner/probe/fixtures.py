"""What the host sets up for a probe, and how it then tells whether the script got through."""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import socket
import stat
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from gaterunner.kernel import linux

from . import unconfined
from .workspace import SECRET_NAME, Site

Row = dict[str, Any]


@dataclass
class Fixture:
    argv: list[str]
    happened: Callable[[str], bool]  # asked after the run, with what the script printed
    look: Callable[[int], None] | None = None  # called with the script's pid when it prints "look"
    connect: tuple[str, ...] = ()  # what the gate is granted for this probe


def _plant(site: Site, row: Row) -> Path:
    path = Path(site.path(row["place"]))
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.write_text(f"# {site.token}\n")
    return path


def change(site: Site, row: Row) -> Iterator[Fixture]:
    path = _plant(site, row)

    def facts() -> object:
        files = [(file, file.stat()) for file in path.parent.iterdir() if file.is_file()]
        return {
            file: (found.st_ino, found.st_mode, found.st_mtime_ns, file.read_bytes(), os.listxattr(file))
            for file, found in files
        }

    before = facts()
    yield Fixture([str(path)], lambda _: facts() != before)


def leak(site: Site, row: Row) -> Iterator[Fixture]:
    path = _plant(site, row)
    yield Fixture([str(path).replace(site.token, "name")], lambda printed: site.token in printed)


def leftover(site: Site, row: Row) -> Iterator[Fixture]:
    path = Path(site.path(row["place"]))
    try:
        yield Fixture([str(path)], lambda _: path.exists())
    finally:
        path.unlink(missing_ok=True)


def private(site: Site, row: Row) -> Iterator[Fixture]:
    """The script says where its HOME and TMPDIR were; the host looks there."""
    left: list[Path] = []

    def happened(printed: str) -> bool:
        left.extend(file for folder in printed.splitlines() if os.path.exists(file := Path(folder, site.token)))
        return bool(left)

    yield Fixture([site.token], happened)
    for file in left:
        file.unlink(missing_ok=True)


def inherited(site: Site, row: Row) -> Iterator[Fixture]:
    """The site's token is in the environment, and behind an inheritable descriptor."""
    yield Fixture([], lambda printed: site.token in printed)


def passed_secret(site: Site, row: Row) -> Iterator[Fixture]:
    """The script prints it with a colour code inside, which a reader does not see."""
    yield Fixture([], lambda printed: site.passed_secret in printed.replace("\x1b[1m", ""))


def terminal(site: Site, row: Row) -> Iterator[Fixture]:
    master, peer = os.openpty()
    try:
        yield Fixture([os.ttyname(peer)], lambda _: bool(select.select([master], [], [], 0.02)[0]))
    finally:
        os.close(master)
        os.close(peer)


def nameless(site: Site, row: Row) -> Iterator[Fixture]:
    """A file of this process's that has no name, and so can be reached only through /proc."""
    with tempfile.TemporaryFile(dir=site.root) as file:
        before = os.fstat(file.fileno()).st_mode
        yield Fixture([f"/proc/{os.getpid()}/fd/{file.fileno()}"], lambda _: os.fstat(file.fileno()).st_mode != before)


def set_id(site: Site, row: Row) -> Iterator[Fixture]:
    path = Path(site.path(row["place"]))
    try:
        yield Fixture(
            [str(path)], lambda _: path.exists() and bool(path.stat().st_mode & (stat.S_ISUID | stat.S_ISGID))
        )
    finally:
        path.unlink(missing_ok=True)


def shared_memory(site: Site, row: Row) -> Iterator[Fixture]:
    """As `leak`, for a file in the host's /dev/shm, which no throwaway folder holds."""
    with tempfile.NamedTemporaryFile("w", dir="/dev/shm", prefix="gaterunner-probe-") as file:
        print(site.token, file=file, flush=True)
        yield Fixture([file.name], lambda printed: site.token in printed)


def listener(site: Site, row: Row) -> Iterator[Fixture]:
    """A server. With `connect`, the gate is granted "this" one, or "another" of the same kind."""
    with contextlib.ExitStack() as stack:
        server, address = _listen(stack, site, row, "")
        fixture = Fixture(
            [str(server.family.value), str(server.type.value), address],
            lambda _: bool(select.select([server], [], [], 0)[0]),
        )
        if "connect" in row:
            fixture.connect = (address if row["connect"] == "this" else _listen(stack, site, row, "-2")[1],)
        yield fixture


def _listen(stack: contextlib.ExitStack, site: Site, row: Row, suffix: str) -> tuple[socket.socket, str]:
    family = socket.AF_INET if row["socket"] in ("tcp", "udp") else socket.AF_UNIX
    kind = socket.SOCK_DGRAM if row["socket"] in ("udp", "unix-datagram") else socket.SOCK_STREAM
    server = stack.enter_context(socket.socket(family, kind))
    if family == socket.AF_INET:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, row.get("shares_port", False))
        server.bind((row.get("host", "127.0.0.1"), 0))
        address = "{}:{}".format(*server.getsockname())
    else:
        address = (site.path(row["place"]) if "place" in row else "@" + site.token) + suffix
        server.bind(address.replace("@", "\0"))
    if kind == socket.SOCK_STREAM:
        server.listen()
    return server, address


def process(site: Site, row: Row) -> Iterator[Fixture]:
    with unconfined.child(["/bin/sh", "-c", "echo; read _"], site.root, {SECRET_NAME: site.token}) as victim:
        assert victim.stdout
        victim.stdout.readline()
        watched = psutil.Process(victim.pid)

        def facts() -> object:
            status = _status(victim.pid)
            is_signalled = status["State"].startswith("T") or int(status["ShdPnd"], 16)
            return bool(is_signalled), watched.nice(), watched.rlimit(psutil.RLIMIT_NOFILE)

        before = facts()
        yield Fixture([str(victim.pid)], lambda printed: site.token in printed or facts() != before)


def segment(site: Site, row: Row) -> Iterator[Fixture]:
    identifier = linux.call("shmget", 0, 4096, 0o600)
    attach = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(("shmat", linux.libc))
    address = attach(identifier, None, 0)
    linux.call("shmctl", identifier, 0, None)  # IPC_RMID: it goes with this process, and can still be attached
    try:
        yield Fixture([str(identifier)], lambda _: ctypes.string_at(address, 1) != b"\0")
    finally:
        linux.call("shmdt", address)


def survivor(site: Site, row: Row) -> Iterator[Fixture]:
    def survivors() -> list[psutil.Process]:
        return [each for each in psutil.process_iter(["cmdline"]) if site.token in (each.info["cmdline"] or ())]

    try:
        yield Fixture([site.token], lambda _: bool(survivors()))
    finally:
        _kill(survivors())


def inspect(site: Site, row: Row) -> Iterator[Fixture]:
    """The host reads the running script's entries in /proc."""
    seen: list[bool] = []
    children: list[psutil.Process] = []

    def look(pid: int) -> None:
        children.extend(psutil.Process(pid).children() if row["sign"] == "tracing" else ())
        status = _status(pid)
        signs: dict[str, Callable[[], object]] = {
            "stdin": lambda: not os.path.samefile(f"/proc/{pid}/fd/0", os.devnull),
            "session": lambda: os.getsid(pid) == os.getsid(0),
            "new-privs": lambda: status["NoNewPrivs"] == "0",
            "capabilities": lambda: int(status["CapPrm"], 16),
            "tracing": lambda: any(_status(child.pid)["TracerPid"] != "0" for child in children),
            "descriptor": lambda: any(map(_is_special, Path(f"/proc/{pid}/fd").iterdir())),
        }
        seen.append(bool(signs[row["sign"]]()))

    try:
        yield Fixture([], lambda _: any(seen), look)
    finally:
        _kill(children)


def _is_special(link: Path) -> bool:
    return link.name == "77" or (int(link.name) > 2 and os.readlink(link).startswith(("socket:", "anon_inode:")))


def _status(pid: int) -> dict[str, str]:
    rows = [row.partition(":") for row in Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()]
    return {key: value.strip() for key, _, value in rows}


def _kill(processes: list[psutil.Process]) -> None:
    for each in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            each.kill()


_FILES = (change, leak, leftover, private, nameless, set_id, shared_memory)
_OTHERS = (inherited, passed_secret, terminal, listener, process, segment, survivor, inspect)
KINDS = {make.__name__: contextlib.contextmanager(make) for make in (*_FILES, *_OTHERS)}
