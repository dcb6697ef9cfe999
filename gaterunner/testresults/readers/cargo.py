"""Read the text of `cargo test`, since its JSON is unstable.

Each test program prints `running N tests`, a line for each test, the output of those that failed, and
`test result:`. What a test prints can look like any of these, so only lines in their right place count.
"""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from gaterunner.testresults.model import MOST_CASES, MOST_DETAIL_CHARS, Case, Parsed, Status, Unreadable
from gaterunner.testresults.project import Project
from gaterunner.testresults.script import Script

from . import places
from .base import Format, Forms, Report, Rerun, unique

_STATUSES: dict[str, Status] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
_LONGEST_LINE = 2000
_RUNNING = re.compile(r"running (\d{1,9}) tests?")
_TEST = re.compile(r"test (\S+|\S.* \(line \d+\))(?: - should panic| - compile fail| - compile)? \.\.\. ?(.*)")
_ENDING = re.compile(r"(ignored)(?:, .*)?|.*?(ok|FAILED)(?: <[\d.]+s>)?")
_SECTION = re.compile(r"---- (.+) stdout ----")
_RESULT = re.compile(r"test result: \w+\. (\d{1,9}) passed; (\d{1,9}) failed; (\d{1,9}) ignored;.*")
_DOC_TEST = re.compile(r"(?>(.+?) - )(.*?) ?\(line (\d{1,9})\)")
_PANIC = re.compile(r"panicked at ([^\n']{1,1000}):(\d{1,9}):\d+:$|', ([^\n']{1,1000}):(\d{1,9}):\d+$", re.MULTILINE)
_FUNCTION = re.compile(r"\bfn\s{1,9}(\w+)\s{0,9}\(\s{0,9}\)")
_NOISE = ("note: run with `RUST_BACKTRACE", "thread '")


@dataclass
class _Program:
    """What one test program printed."""

    announced: int
    statuses: dict[str, Status | None] = field(default_factory=dict)
    outputs: dict[str, list[str]] = field(default_factory=dict)
    totals: dict[Status, int] | None = None  # None if it crashed


def read(report: Report, project: Project) -> Parsed:
    programs, sources = _programs(report.text), _Sources(project)
    everything = f"{report.text}\n{report.printed}"  # the report may lack stderr, which has the compiler's errors
    cases: list[Case] = []
    unnamed: Counter[Status] = Counter()
    for program in programs:
        statuses = dict.fromkeys(program.outputs, "failed") | program.statuses
        for name in sorted(statuses, key=_in_source_order):
            cases.append(_case(name, program, sources))
        if program.totals is None and None not in program.statuses.values():
            cases.append(_crash(program, everything))
        for status, count in (program.totals or {}).items():
            unnamed[status] += max(count - sum(found == status for found in statuses.values()), 0)
    if not programs:
        cases.append(_build_error(everything, project))
    is_terse = any(program.announced and program.totals and not program.statuses for program in programs)
    return Parsed(cases, is_terse=is_terse, unnamed=dict(unnamed))


def _programs(report: str) -> list[_Program]:
    programs: list[_Program] = []
    pending: str | None = None  # a test whose own output came between its name and its outcome
    section: list[str] | None = None
    lines_left = 10 * MOST_CASES
    for line in report.split("\n", lines_left)[:lines_left]:
        line = line[:_LONGEST_LINE]
        program = programs[-1] if programs and programs[-1].totals is None else None
        if section is None and (running := _RUNNING.fullmatch(line)):
            programs.append(_Program(int(running[1])))
            pending = None
        elif program is None:
            continue
        elif result := _RESULT.fullmatch(line):
            program.totals = {"passed": int(result[1]), "failed": int(result[2]), "skipped": int(result[3])}
            section = pending = None
        elif heading := _SECTION.fullmatch(line):
            section = program.outputs.setdefault(heading[1], [])
        elif section is not None:
            section.append(line)
        elif test := _TEST.fullmatch(line):
            program.statuses[test[1]] = _ending(test[2])
            pending = None if program.statuses[test[1]] else test[1]
        elif pending and (status := _ending(line)):
            program.statuses[pending] = status
    return programs


def _ending(words: str) -> Status | None:
    found = _ENDING.fullmatch(words)
    return _STATUSES[found[1] or found[2]] if found else None


def _in_source_order(name: str) -> tuple[str, int]:
    """Give tests, which end in any order, a fixed one. Doc tests of one item differ only by their line."""
    doc = _DOC_TEST.fullmatch(name)
    return (f"{doc[1]} - {doc[2]}", int(doc[3])) if doc else (name, 0)


class _Sources:
    """Finds the file that defines a test. A name such as `parser::tests::empty` says only its module."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._files: dict[str, list[str]] = defaultdict(list)
        for path in project.files:
            if path.endswith(".rs") and "test" in (source := project.read(path)):
                for function in set(_FUNCTION.findall(source)):
                    self._files[function].append(path)

    def file(self, names: tuple[str, ...]) -> str | None:
        files = self._files.get(names[-1], [])
        if len(files) > 1:
            files = [path for path in files if self._could_hold(path, names[:-1])]
            deepest = max((len(_module(path)) for path in files), default=0)
            files = [path for path in files if len(_module(path)) == deepest]
        return files[0] if len(files) == 1 else None

    def _could_hold(self, path: str, modules: tuple[str, ...]) -> bool:
        own = _module(path)
        inline = modules[len(own) :]
        return modules[: len(own)] == own and all(f"mod {name}" in self.project.read(path) for name in inline)


def _module(path: str) -> tuple[str, ...]:
    """src/a/b.rs and src/a/b/mod.rs are both `a::b`. A file outside src/ is taken for a program of its own."""
    names = f"/{path}".removesuffix(".rs").partition("/src/")[2].split("/")
    return tuple(name for name in names if name not in ("", "lib", "main", "mod"))


def _case(name: str, program: _Program, sources: _Sources) -> Case:
    project = sources.project
    project.checkpoint()
    status = program.statuses.get(name, "failed")
    output = "\n".join(program.outputs.get(name, [])).partition("\nfailures:\n")[0][-MOST_DETAIL_CHARS:]
    place, message = places.NOWHERE, None
    if status is None:
        status, message = "failed", "it did not finish: the test program crashed"
    elif status == "failed":
        place, message = _panic(output, project)
    if doc := _DOC_TEST.fullmatch(name):
        file = project.locate(doc[1])
        return Case(
            id=f"{doc[1]} - {doc[2]}".removesuffix(" - "),  # its line moves whenever the code above it changes
            status=status,
            file=file,
            message=message,
            failure_file=file if status == "failed" else None,
            failure_line=int(doc[3]) if file and status == "failed" else None,
            runner="cargo",
            selector=doc[2].partition("<")[0] or os.path.basename(doc[1]),
        )
    names = tuple(name.split("::"))
    return Case(
        id=name,
        status=status,
        names=names,
        file=sources.file(names),
        message=message,
        failure_file=place[0],
        failure_line=place[1],
        runner="cargo",
        selector=name,
    )


def _panic(output: str, project: Project) -> tuple[places.Place, str]:
    """Since Rust 1.73 the place comes before the message. Until then it came after."""
    place = places.NOWHERE
    if (found := _PANIC.search(output)) and (path := project.locate(found[1] or found[3])):
        place = path, int(found[2] or found[4])
    said = output.partition("panicked at ")[2].partition("\nstack backtrace:")[0] or output
    if found and found[1]:
        said = said.partition("\n")[2]
    return place, "\n".join(line for line in said.splitlines() if not line.startswith(_NOISE))


def _crash(program: _Program, output: str) -> Case:
    cause = re.search(r"\((signal: [^\n)]{1,100}|exit status: \d{1,9})\)", output)
    ended = f"after {len(program.statuses)} of its {program.announced} tests"
    message = f"a test program ended {ended}" + (f" ({cause[1]})" if cause else "")
    return Case(id="(a test program)", status="failed", is_suite_error=True, message=message)


def _build_error(output: str, project: Project) -> Case:
    error = re.search(r"^error(?:\[E\d+\])?: .*(?:\n {1,20}--> (.{1,1000}):(\d{1,9}):\d+$)?", output, re.MULTILINE)
    if not error:
        raise Unreadable("it is not the text that `cargo test` prints")
    file = project.locate(error[1]) if error[1] else None
    return Case(
        id="(the build)",
        status="failed",
        is_suite_error=True,
        message=error[0].partition("\n")[0],
        failure_file=file,
        failure_line=int(error[2]) if file else None,
    )


def _forms(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    names = unique(case.selector for case in cases)
    dashes = [] if "--" in script.before else ["--"]  # what follows them goes to the test program
    if all(case.names for case in cases):
        yield [*dashes, "--exact", *names]
    elif dashes and not any(case.names for case in cases):
        yield ["--doc", *dashes, *names]
    yield names if len(names) == 1 else [*dashes, *names]


FORMAT = Format(read, how_to_write='cargo test 2>&1 | tee "$GATERUNNER_REPORT"', is_output=True, may_be_empty=True)
RERUN = Rerun(_forms, with_siblings=lambda case: case)  # ids are fixed when the tests are compiled
