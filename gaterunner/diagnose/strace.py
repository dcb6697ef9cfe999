"""From strace's log of failed calls to what the sandbox really denied, and the least that would allow it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable

from gaterunner.kernel.sandbox.strategy import Strategy
from gaterunner.policy.plan import Plan
from gaterunner.util import paths, tables

from . import hints
from .denials import Denial, diagnose, liftable_calls, locate

_CALL = re.compile(r"\d+ +(\w+)\((.*)\) += -1 (E[A-Z]+)")
_PATH = re.compile(r'(?:<(/[^>]*)>, )?"((?:[^"\\]|\\.)+)"')
_ON_PATHS = re.compile(r"open|creat|stat|access|exec|mkdir|mknod|rmdir|link|rename|ch(dir|mod|own)|trunc|utime|xattr")
_WRITES = re.compile(r"(creat|mkdir|mknod|rmdir|unlink|rename|link|symlink|f?chmod|[fl]?chown|trunc|utime|l?setxattr)")
_REFUSED = {"EACCES", "EPERM", "EROFS", "EBUSY"}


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
    homes = [plan.env.get(tool["variable"]) for tool in tables.load("toolchains")["tool"]]
    return path in homes or bool(re.search(tables.load("hints")["routine"], path))


def _unescape(spelled: str) -> str:
    return os.fsdecode(spelled.encode().decode("unicode_escape").encode("latin-1"))
