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
from gaterunner.kernel import Kernel, Observer, Run, Strategy
from gaterunner.policy.plan import Plan
from gaterunner.result import Result
from gaterunner.util import paths, tables

from . import hints
from .denials import Denial, diagnose, liftable_calls, locate

_CALL = re.compile(r"\d+ +(\w+)\((.*)\) += -1 (E[A-Z]+)")
_PATH = re.compile(r'(?:<(/[^>]*)>, )?"((?:[^"\\]|\\.)+)"')
_ON_PATHS = re.compile(r"open|creat|stat|access|exec|mkdir|mknod|rmdir|link|rename|ch(dir|mod|own)|trunc|utime|xattr")
_WRITES = re.compile(r"(creat|mkdir|mknod|rmdir|unlink|rename|link|symlink|f?chmod|[fl]?chown|trunc|utime|l?setxattr)")
_REFUSED = {"EACCES", "EPERM", "EROFS", "EBUSY"}
_FLUSH_S = 5  # strace exits by itself once the tree is gone; this is for one that does not


class Tracer(Observer):
    """Traces one call. Afterwards `findings` is what `report` made of it, or None if no confined gate ran."""

    name = "strace"
    attaches_a_tracer = True

    def __init__(self, kernel: Kernel) -> None:
        self.findings: dict[str, list[str]] | None = None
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
                self.findings = report(self._log, run.plan, run.strategy)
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


def report(log: Iterable[str], plan: Plan, strategy: Strategy) -> dict[str, list[str]]:
    """`denied` has a line for each thing refused; `policy` has the lines to add. Nothing is applied."""
    denials: dict[str, Denial] = {}
    additions: set[str] = set()
    patterns = [row for row in hints.rows(plan, strategy) if "calls" in row]
    liftable = liftable_calls()
    for entry in log:
        if not (call := _CALL.match(entry)):
            continue
        name, arguments, error = call.groups()
        for row in patterns:
            if re.search(row["calls"], entry):
                denials[row["text"]] = Denial(row["text"])
                additions.add(row["add"])
        if name in liftable and error == "EPERM":
            denials[name] = Denial(f"the system call {name} is denied", "allow_syscalls", name)
        elif _ON_PATHS.search(name) and (denial := _on_path(name, arguments, error, plan, strategy)):
            denials[denial.why] = denial
    for key in ("read", "write", "allow_syscalls"):
        if values := paths.outermost(denial.value for denial in denials.values() if denial.key == key):
            additions.add(f"{key} = {json.dumps(values, ensure_ascii=False)}")
    additions.update(denial.remedy() for denial in denials.values() if denial.key in ("mode", "scratch"))
    return {"denied": [str(Denial(denial.why)) for denial in denials.values()], "policy": sorted(additions)}


def _on_path(name: str, arguments: str, error: str, plan: Plan, strategy: Strategy) -> Denial | None:
    if not (found := _PATH.findall(arguments)):
        return None
    folder, spelled = map(_unescape, found[-1 if name.startswith(("symlink", "link")) else 0])
    if not (path := locate(os.path.join(folder, spelled), plan, strategy)):
        return None
    writing = bool(_WRITES.match(name) or re.search("O_WRONLY|O_RDWR|O_CREAT", arguments))
    # A miss counts only if the host would have had a hit. Programs look for much that is nowhere.
    if error == "ENOENT" and not os.path.exists(os.path.dirname(path) if writing else path):
        return None
    if error not in {*_REFUSED, "ENOENT"} or (error == "ENOENT" and writing and plan.access.shows(path)):
        return None
    if _is_routine(path, plan) or not (denial := diagnose(path, writing, plan, strategy)):
        return None
    if denial.key == "write" and "open" in name and os.path.isfile(path) and not plan.access.can_write(path):
        denial = denial._replace(value=path)  # it is there already, so its folder need not be writable
    return denial._replace(why=denial.why.removesuffix(", if the host has it"))


def _is_routine(path: str, plan: Plan) -> bool:
    """Whether tools try this path on every run, and do as well without it."""
    homes = [plan.env.get(tool.get("variable")) for tool in tables.load("toolchains")["tool"]]
    return path in homes or bool(re.search(tables.load("hints")["routine"], path))


def _unescape(spelled: str) -> str:
    return os.fsdecode(spelled.encode().decode("unicode_escape").encode("latin-1"))
