"""`run --trace`: what the sandbox really denied, by strace's log of failed calls, and the least that would allow it.

strace attaches from outside, so a traced run is confined exactly as any other.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator

from gaterunner.errors import Refusal
from gaterunner.kernel import Kernel, Observer, Run
from gaterunner.policy.plan import Plan
from gaterunner.result import Result
from gaterunner.util import paths, tables

from . import connections, denials
from .denials import Denial
from .scene import Scene

_CALL = re.compile(r"\d+ +(\w+)\((.*)\) += -1 (E[A-Z]+)")
_PATH = re.compile(r'(?:<(/[^>]*)>, )?"((?:[^"\\]|\\.)+)"')
_ON_PATHS = re.compile(r"open|creat|stat|access|exec|mkdir|mknod|rmdir|link|rename|ch(dir|mod|own)|trunc|utime|xattr")
_WRITES = re.compile(r"(creat|mkdir|mknod|rmdir|unlink|rename|link|symlink|f?chmod|[fl]?chown|trunc|utime|l?setxattr)")
_CONNECT = re.compile(
    r'^\d+ +connect\(.*?(?:sun_path="(?P<path>/[^"]*)"|htons\((?P<port>\d+)\).*?"(?P<host>[0-9a-f.:]+)")'
    r".* = -1 (?:ECONNREFUSED|ENETUNREACH|EACCES|EPERM|ENOENT)"
)
_SURELY_REFUSED = {"EACCES", "EPERM", "EROFS", "EXDEV", "ENETUNREACH"}
_REFUSED = {"EACCES", "EPERM", "EROFS", "EBUSY"}
_MOST_ARGUMENT_CHARS = 120
_FLUSH_S = 5  # strace exits by itself once the tree is gone; this is for one that does not


class Tracer(Observer):
    """Traces one call. Afterwards `findings` is what `report` made of it, or None if no confined gate ran."""

    name = "strace"
    attaches_a_tracer = True

    def __init__(self, kernel: Kernel) -> None:
        self.findings: dict[str, list[str]] | None = None
        self._kernel = kernel
        self._program = kernel.helper("strace")
        self._attachment = contextlib.ExitStack()
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115  (on_end closes it)

    def on_start(self, run: Run, so_far: Result) -> None:
        if not self._program:
            raise Refusal("BAD_REQUEST", "--trace needs strace; install the strace package")
        self._attachment.enter_context(_attached(self._program, run.pid, self._log.fileno()))

    def on_end(self, run: Run | None, result: Result) -> list[str]:
        with self._log:
            self._attachment.close()
            if run and run.strategy.runner and self._program:
                self.findings = report(self._log, Scene.of(run, self._kernel))
        return []


@contextlib.contextmanager
def _attached(strace: str, pid: int, log: int) -> Iterator[None]:
    """Write the failed calls of `pid` and its descendants to the descriptor `log`."""
    argv = [strace, "-f", "-y", "--failed-only", "-s", "4096", "-e", "signal=none", "-p", str(pid)]
    argv += ["-o", f"/proc/self/fd/{log}"]
    with subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env={},
        pass_fds=[log],
    ) as tracer:
        assert tracer.stderr
        # strace announces every child. Unread, that fills the pipe. Closed, it makes strace detach,
        # which never ends if a parent is in vfork and its child is stopped.
        reader = threading.Thread(target=tracer.stderr.read)
        try:
            said = os.fsdecode(tracer.stderr.readline()).strip()
            if not said.endswith("attached"):
                raise Refusal("INTERNAL", f"strace could not attach to the gate: {said}")
            reader.start()
            yield
            reader.join(_FLUSH_S)
        finally:
            tracer.kill()
            if reader.is_alive():
                reader.join()


def report(log: Iterable[str], scene: Scene) -> dict[str, list[str]]:
    """`denied` has a line for each thing refused; `policy` has the lines to add. Nothing is applied."""
    found: dict[str, Denial] = {}
    additions: set[str] = set()
    rows = [row for row in scene.rows() if "calls" in row]
    for entry in log:
        if not (call := _CALL.match(entry)):
            continue
        name, arguments, error = call.groups()
        if destination := _destination(entry, scene):
            denial: Denial | None = destination
        elif row := next((row for row in rows if re.search(row["calls"], entry)), None):
            denial = Denial(row["text"])
            additions.update([row["add"]] if "add" in row else [])
        elif error == "EPERM" and name in denials.liftable_calls():
            denial = Denial(f"the system call {name} is denied", "allow_syscalls", name)
        elif _ON_PATHS.search(name) and (names := _names(name, arguments)):
            denial = _on_paths(name, names, arguments, error, scene)
        else:
            denial = _unexplained(name, arguments, error)
        if denial:
            found[denial.why] = denial
    for address in scene.refused:  # the broker knows for sure, where the call's error alone does not tell
        found.setdefault(why := f"the gate may not connect to {address}", Denial(why))
    refusals = denials.merged(list(found.values()))
    for key in ("read", "write", "allow_syscalls", "private", "connect"):
        if values := paths.outermost(denial.value for denial in refusals if denial.key == key):
            additions.add(f"{key} = {json.dumps(values, ensure_ascii=False)}")
    additions.update(denial.remedy() for denial in refusals if denial.key in ("mode", "scratch"))
    return {"denied": [str(Denial(denial.why)) for denial in refusals], "policy": sorted(additions)}


def _destination(entry: str, scene: Scene) -> Denial | None:
    """For a connection that the sandbox kept from a service."""
    if not (call := _CONNECT.search(entry)) or re.search(tables.load("hints")["routine"], call["path"] or ""):
        return None
    access = scene.plan.access
    if call["path"]:
        address = _unescape(call["path"])
        is_own = denials.in_own_home(address) or paths.within(address, access.workspace)
        if is_own or not os.path.exists(address):
            return None
    elif access.network == "host" or call["port"] == "53":  # a row of the table speaks of DNS
        return None
    else:
        host = "localhost" if call["host"] in ("127.0.0.1", "::1") else call["host"]
        address = f"[{host}]:{call['port']}" if ":" in host else f"{host}:{call['port']}"
    if address in access.connect:
        return None
    why = f"the gate may not connect to {address}"
    return Denial(why, "connect", address) if "connect = " in connections.remedy([address], scene.plan) else Denial(why)


def _names(call: str, arguments: str) -> list[str]:
    """The paths that a call was about, each after the folder that strace says it starts from."""
    names = [os.path.join(*map(_unescape, found)) for found in _PATH.findall(arguments)]
    if call.startswith("rename"):
        return names
    return names[-1:] if call.startswith(("symlink", "link")) else names[:1]


def _on_paths(call: str, names: list[str], arguments: str, error: str, scene: Scene) -> Denial | None:
    writing = bool(_WRITES.match(call) or re.search("O_WRONLY|O_RDWR|O_CREAT", arguments))
    for name in names:
        path, _ = denials.locate(name, scene)
        if _is_routine(path, scene.plan):
            return None
        if error == "ENOENT":
            denial = _missed(name, path, writing, scene)
        else:
            denial = _refused(name, path, writing, scene) if error in _REFUSED else None
        if denial and denial.key in ("write", None) and writing and "open" in call and _is_outside_file(path, scene):
            # It is there, so its folder need not be writable.
            denial = denials.granting(denial.why, "write", path, scene)
        if denial:
            return denial._replace(why=denial.why.removesuffix(", if the host has it"))
    # A call that only asks, or that the file's own mode refuses, would have failed outside too.
    if "access" in call or (os.path.exists(path) and not _is_open_to_us(call, path, writing)):
        return None
    return _unexplained(call, arguments, error)


def _is_outside_file(path: str, scene: Scene) -> bool:
    is_barred = paths.within_any(path, (scene.plan.access.workspace, scene.plan.policy.state))
    return not is_barred and os.path.isfile(path)


def _missed(name: str, path: str, writing: bool, scene: Scene) -> Denial | None:
    """A miss counts only if the host would have had a hit. Programs look for much that is nowhere."""
    if at_home := denials.in_own_home(path):
        is_there = not writing and os.path.isfile(os.path.expanduser(f"~/{at_home}"))
        return Denial(f"a gate's HOME starts empty, so it lacks your ~/{at_home}") if is_there else None
    if not os.path.exists(os.path.dirname(path) if writing else path):
        return None
    if writing and scene.plan.access.shows(os.path.realpath(path)):
        return None
    return denials.of_name(name, writing, scene)


def _refused(name: str, path: str, writing: bool, scene: Scene) -> Denial | None:
    inside = paths.within(path, scene.plan.access.workspace)
    denial = denials.of_name(name, writing or (False if inside and not scene.is_moved else None), scene)
    return denial and denial._replace(why=denial.why.removesuffix(" (to change it, use `write`)"))


def _is_open_to_us(call: str, path: str, writing: bool) -> bool:
    if call.startswith("exec"):
        return os.path.isfile(path) and os.access(path, os.X_OK)
    return os.access(path, os.W_OK if writing else os.R_OK)


def _unexplained(call: str, arguments: str, error: str) -> Denial | None:
    """A refusal that no rule accounts for is still listed: saying that nothing was denied would be worse."""
    if error not in _SURELY_REFUSED:
        return None
    shown = re.sub(r"\b(AT_FDCWD<[^>]*>, |0x[0-9a-f]+)", "", arguments)[:_MOST_ARGUMENT_CHARS]
    return Denial(f"{call}({shown}) failed with {error}, perhaps because of the sandbox")


def _is_routine(path: str, plan: Plan) -> bool:
    """Whether tools try this path on every run, and do as well without it."""
    homes = [plan.env.get(tool.get("variable")) for tool in tables.load("toolchains")["tool"]]
    return path in homes or bool(re.search(tables.load("hints")["routine"], path))


def _unescape(spelled: str) -> str:
    return os.fsdecode(spelled.encode().decode("unicode_escape").encode("latin-1"))
