"""Which gates a check runs. These are pure functions of the policy."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence

from gaterunner.errors import Refusal
from gaterunner.policy import globs, judges
from gaterunner.policy.model import Gate, Policy
from gaterunner.util import paths
from gaterunner.util.text import listed, quoted


class NothingSelected(Refusal):
    """The request names no gate that could run. The command line exits 2 for it."""

    def __init__(self, message: str, skipped: dict[str, str] | None = None) -> None:
        super().__init__("BAD_REQUEST", message)
        self.skipped = skipped or {}


def named(policy: Policy, names: Sequence[str] | None) -> list[str]:
    """These gates, or all that are not manual, in the policy's order."""
    if not policy.gates:
        lack = "names no gates" if os.path.lexists(policy.file) else "does not exist, so there are no named gates"
        raise NothingSelected(f"{policy.file} {lack}; `gaterunner init` writes a starter policy")
    if not isinstance(names, list | tuple | None):
        raise NothingSelected(f"gates must be a list of names, not {quoted(names)}")
    for name in names or ():
        if not (isinstance(name, str) and name in policy.gates):
            raise NothingSelected(f"no gate is named {quoted(name)}; named gates: {listed(list(policy.gates), 20)}")
    if names:
        return [name for name in policy.gates if name in names]
    if usual := [name for name, gate in policy.gates.items() if not gate.manual]:
        return usual
    raise NothingSelected(f"every gate is manual, so name one: {listed(list(policy.gates), 20)}")


def with_needs(policy: Policy, names: Iterable[str]) -> list[str]:
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += policy.gates[name].needs
    return [name for name in policy.gates if name in found]


def share(policy: Policy, names: Collection[str], index: int, count: int) -> list[str]:
    """Shard `index` of `count`, from 1. The gates that no other needs are dealt out, and bring their needs."""
    if not 1 <= index <= count:
        raise NothingSelected(f"there is no shard {index}/{count}; shards count from 1, as in 1/3")
    needed = {need for name in names for need in policy.gates[name].needs}
    last = sorted(set(names) - needed)
    # A shard with nothing to run would fail its CI job, so one left over repeats a need while there are any.
    return with_needs(policy, last[index - 1 :: count] or sorted(needed)[index - 1 - len(last) :][:1])


def affected(policy: Policy, names: Iterable[str], changed: Collection[str]) -> list[str]:
    """The gates whose verdict these paths, given from the workspace, could change."""
    workspace = policy.workspace
    files = {paths.absolute(f"./{path}", workspace) for path in changed}
    sources = {file for file in files if not judges.cache_of(file, workspace)}
    # Globs find the judges that were deleted, and the search finds those behind links.
    shared = {*judges.find(policy._replace(gates={})).files, *paths.Route(policy.file).passed()}
    if shared & files or _any_match(policy.judges, sources, workspace):
        return list(names)
    return [name for name in names if _reads(policy.gates[name], files, workspace)]


def _reads(gate: Gate, files: set[str], workspace: str) -> bool:
    if gate.inputs is None:
        return bool(files)
    script = paths.Route(paths.absolute(gate.script, workspace)).passed()
    return not files.isdisjoint(script) or _any_match(gate.inputs, files, workspace)


def _any_match(patterns: Iterable[str], files: Collection[str], workspace: str) -> bool:
    for pattern in patterns:
        start, parts = globs.base(pattern, workspace)
        starts = {start, paths.Route(start).real}  # git names a file by where it really lies
        for file in files:
            places = set().union(*(globs.reached(top, parts, file) for top in starts))
            # git names only the top of a submodule that changed, so a folder counts if a match may lie in it.
            if paths.within(start, file) or len(parts) in places or (places and os.path.isdir(file)):
                return True
    return False
