"""The arguments that make a gate run some of its tests again.

Each runner has a few ways to say it. They are tried in turn, the narrowest first, until one is found that the
gate's `allow_args` accept and that its script lets through.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from gaterunner.policy import admit
from gaterunner.policy.model import Gate, Policy

from . import script as scripts
from .model import Case
from .script import Script

Forms = Iterator[list[str]]


def argv(policy: Policy, gate: Gate, cases: Sequence[Case]) -> list[str] | None:
    """Extra arguments that this gate accepts and that run these tests under the same ids, perhaps with others."""
    script = scripts.read(policy, gate)
    # Namesakes are numbered in the report's order, so all of them must run, whichever file each is in.
    by_file = not any(case.has_namesake and case.runner == "node" for case in cases)
    narrow = _accepted(policy, gate, script, cases, _by_test(cases, script, by_file))
    if narrow or not by_file:
        return narrow
    return _accepted(policy, gate, script, cases, _by_file(cases, script))


def alone(policy: Policy, gate: Gate, script: Script, case: Case) -> list[str] | None:
    """Extra arguments that this gate accepts and that run this test, and not the rest of its file."""
    return _accepted(policy, gate, script, [case], _by_test([case], script, by_file=True))


def _accepted(policy: Policy, gate: Gate, script: Script, cases: Sequence[Case], forms: Forms) -> list[str] | None:
    runners = {case.runner for case in cases}
    if len(runners) != 1 or None in runners or not (script.passes_arguments and gate.allow_args):
        return None
    room = policy.limits.max_args - len(gate.argv)
    for form in filter(None, forms):
        if len(form) <= room and max(map(len, form)) <= policy.limits.max_arg_chars and admit.accepts(gate, form):
            return form
    return None


def _by_test(cases: Sequence[Case], script: Script, by_file: bool) -> Forms:
    yield from _FORMS[cases[0].runner or ""](cases, script, _files(cases, script) if by_file else [])


def _by_file(cases: Sequence[Case], script: Script) -> Forms:
    if cases[0].runner in ("pytest", "node", "jest", "vitest"):
        yield _files(cases, script)


def _files(cases: Sequence[Case], script: Script) -> list[str]:
    """As the runner would be given them. None of them, if one is unknown or the script names its own."""
    if script.names_tests_before or script.names_tests_after or not all(case.file for case in cases):
        return []
    files = (os.path.relpath(f"/{case.file}", f"/{script.folder}") for case in cases)
    return _unique(f"./{file}" if file.startswith(("-", "@")) else file for file in files)


def _unique(words: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, words)))


def _escaped(name: str) -> str:
    """`re.escape` also escapes spaces and hyphens, which other languages' patterns may refuse."""
    return re.sub(r"[\\^$.*+?()\[\]{}|/]", r"\\\g<0>", name)


def _exactly(names: Iterable[str | None]) -> str:
    """A pattern for these names and no others."""
    escaped = [_escaped(name) for name in _unique(names)]
    return f"^{escaped[0]}$" if len(escaped) == 1 else f"^({'|'.join(escaped)})$"


def _pytest(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    if files:
        node_ids = _unique(case.selector for case in cases)
        yield node_ids
        yield _unique(node_id.partition("[")[0] for node_id in node_ids)
    if all(case.names for case in cases):
        keywords = " or ".join(_unique(_keywords(case) for case in cases))
        yield ["-k", keywords, *files]
        yield ["-k", " or ".join(_unique(case.names[-1] for case in cases))]


def _keywords(case: Case) -> str:
    """-k takes few characters, so parameters are given only if they are plain."""
    parts = (case.selector or "").split("::", len(case.names))
    words = [os.path.basename(parts[0]), *case.names[:-1], parts[-1]]
    plain = [word for word in words if re.fullmatch(r"[\w.\[\]+-]+", word)]
    return " and ".join(plain if parts[-1] in plain else [*plain, case.names[-1]])


def _unittest(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    ids = _unique(case.selector for case in cases)
    has_labels = script.names_tests_before or any(re.fullmatch(r"\w+(\.\w+)+", word) for word in script.before)
    if "discover" not in script.before and not has_labels:
        yield ids
    for prefix in ("*", ""):  # with a star, -k must match to the end
        patterns = _unique(case.id if case.is_suite_error else prefix + case.id for case in cases)
        yield [word for pattern in patterns for word in ("-k", pattern)]


def _node(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    if script.names_tests_before:
        return  # node takes every word after the first path for a path
    if not all(case.selector for case in cases):
        yield files
        return
    names = _unique(case.selector for case in cases)
    patterns = [[_exactly([name]) for name in names], [_exactly(names)]]
    for paths in (files, []):
        for each in patterns:
            yield [*(f"--test-name-pattern={pattern}" for pattern in each), *paths]
            yield [*(word for pattern in each for word in ("--test-name-pattern", pattern)), *paths]


def _jest(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    if cases[0].runner == "jest" and any(re.search(r"[()\[\]+$]", file) for file in files):
        files = [_escaped(file).replace("\\/", "/") for file in files]  # jest takes a path as a pattern
    if not all(case.selector for case in cases):
        yield files
        return
    pattern = _exactly(case.selector for case in cases)
    for paths in (files, []):
        yield [*paths, f"--testNamePattern={pattern}"]
        yield [*paths, "-t", pattern]


def _mocha(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    pattern = _exactly(case.selector for case in cases)
    yield [f"--grep={pattern}"]
    yield ["-g", pattern]


def _go(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    packages = _unique(case.selector for case in cases) if all(case.selector for case in cases) else []
    has_packages = any(word.startswith(".") for word in script.before)
    if has_packages:
        packages = []
    if not all(case.names for case in cases):
        yield packages
        return
    # A pattern has a part for each level of subtests, so it can single out only one of them.
    levels = [[name] for name in cases[0].names] if len(cases) == 1 else [[case.names[0] for case in cases]]
    pattern = "/".join(map(_exactly, levels))
    for paths in (packages, []):
        yield [f"-run={pattern}", *paths]
        yield ["-run", pattern, *paths]


def _cargo(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    names = _unique(case.selector for case in cases)
    dashes = [] if "--" in script.before else ["--"]  # what follows them goes to the test program
    if all(case.names for case in cases):
        yield [*dashes, "--exact", *names]
    elif dashes and not any(case.names for case in cases):
        yield ["--doc", *dashes, *names]
    yield names if len(names) == 1 else [*dashes, *names]


def _ctest(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    pattern = _exactly(case.selector for case in cases)
    yield ["-R", pattern]
    yield ["--tests-regex", pattern]


def _maven(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    selectors = _unique(case.selector for case in cases)
    yield ["-Dtest=" + ",".join(selectors)]
    yield ["-Dtest=" + ",".join(selector.rpartition(".")[2] for selector in selectors)]


_FORMS: dict[str, Callable[[Sequence[Case], Script, list[str]], Forms]] = {
    "pytest": _pytest,
    "unittest": _unittest,
    "node": _node,
    "jest": _jest,
    "vitest": _jest,
    "mocha": _mocha,
    "go": _go,
    "cargo": _cargo,
    "ctest": _ctest,
    "maven": _maven,
}
