"""Read the events of `go test -json`, one to a line. A test's id is its package, a dot, and its name."""

from __future__ import annotations

import dataclasses
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from gaterunner.testresults.model import MOST_CASES, MOST_DETAIL_CHARS, Case, Parsed, Status, Unreadable
from gaterunner.testresults.project import Project, join
from gaterunner.testresults.script import Script

from . import go_log, places
from .base import Format, Forms, Report, Rerun, exactly, unique

_ENDINGS: dict[str, Status] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_LONGEST_EVENT = 1 << 16  # go splits long output at 4 KiB
_MOST_LEADING_CHARS = 500
_UNBUILT = re.compile(r"FAIL\s+(\S+) \[(?:build|setup) failed\]")  # before Go 1.24, not an event
_FRAMING = re.compile(r"\s*(?:=== [A-Z]+ |--- [A-Z]+: |(?:FAIL|PASS|ok)(?:\s|$)|exit status \d+$)")
_LOGGED = re.compile(r"\s+([^\s:][^:]*\.go):(\d{1,9}):(?: |$)")
_FUNCTION = re.compile(r"^func (\w+)\(", re.MULTILINE)


@dataclass
class _Seen:
    """The events of one test, or with no test's name, of one package."""

    status: Status | None = None
    seconds: float = 0.0
    pieces: list[str] = field(default_factory=list)
    has_failed_subtest: bool = False

    @property
    def output(self) -> str:
        """What it printed, less the middle if that is long. A failure is often the last thing that a test logs."""
        whole, half = "".join(self.pieces), MOST_DETAIL_CHARS // 2
        return whole if len(whole) <= 2 * half else f"{whole[:half]}\n{whole[-half:]}"


def read(report: Report, project: Project) -> Parsed:
    seen, packages = _gather(report.text, project), _Packages(project)
    cases = []
    for (package, test), events in seen.items():
        project.checkpoint()
        if test and _settle(test, events, seen.get((package, ""), _Seen())):
            cases.append(_case(package, test, events, packages))
    blamed = {package for (package, test), events in seen.items() if test and events.status == "failed"}
    for (package, test), events in seen.items():
        if not test and events.status == "failed" and package not in blamed:
            cases.append(_broken(package, events.output or _build_errors(package, report.printed), packages))
    return Parsed(cases)


def _events(report: str, project: Project) -> Iterator[dict[str, Any]]:
    for line in io.StringIO(report):
        if unbuilt := _UNBUILT.match(line):
            yield {"Action": "fail", "Package": unbuilt[1]}
        elif line.startswith("{") and len(line) <= _LONGEST_EVENT:
            project.checkpoint()
            try:
                yield json.loads(line)
            except (ValueError, RecursionError):
                continue  # the report may have the gate's other output mixed in


def _gather(report: str, project: Project) -> dict[tuple[str, str], _Seen]:
    """Group the events by test, in the order in which tests ended, so that a subtest comes before its parent."""
    seen: dict[tuple[str, str], _Seen] = {}
    for event in _events(report, project):
        package = event.get("Package") or str(event.get("ImportPath", "")).partition(" ")[0]
        key = str(package), str(event.get("Test") or "")
        events = seen.setdefault(key, _Seen())
        if len(seen) > MOST_CASES:
            raise Unreadable(f"it has more than {MOST_CASES} tests")
        if isinstance(output := event.get("Output"), str):
            events.pieces.append(output)
        if (ending := _ENDINGS.get(str(event.get("Action")))) and events.status != "failed":  # -count repeats a test
            events.status = ending
            if isinstance(elapsed := event.get("Elapsed"), float):
                events.seconds = elapsed
            seen[key] = seen.pop(key)
            if ending == "failed" and (parent := seen.get((key[0], key[1].rpartition("/")[0]))):
                parent.has_failed_subtest = True
    if not seen:
        raise Unreadable("it has no event of `go test -json`")
    return seen


def _settle(test: str, events: _Seen, package: _Seen) -> bool:
    """Give a status to a test that has no last event. False if it is no test."""
    if events.status:
        return True
    if test.startswith("Benchmark"):
        return False
    # If a test's own output ends without a newline, older versions of Go miss the line that follows it.
    ending = re.search(rf"--- (PASS|FAIL|SKIP): {re.escape(test)} \(", "".join(events.pieces))
    events.status = _ENDINGS[ending[1].lower()] if ending else "failed"
    if not ending:
        events.pieces = ["it did not finish\n", *events.pieces, *package.pieces[:50]]
    return True


class _Packages:
    """Finds where each package lies, and which of its files has each test."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._tests: dict[str, dict[str, str]] = {}
        self._folders: dict[str, str | None] = {}

    def folder(self, package: str) -> str | None:
        if package not in self._folders:
            nearest = [join(self.project.folder, "go.mod")]
            self._folders[package] = self._in(nearest, package)
            if self._folders[package] is None:
                self._folders[package] = self._in(self.project.ending_in("go.mod")[::-1], package)
        return self._folders[package]

    def _in(self, modules: list[str], package: str) -> str | None:
        for file in modules:
            module = re.search(r'^module[ \t]+"?([^\s"]+)', self.project.read(file), re.MULTILINE)
            if module and f"{package}/".startswith(module[1] + "/"):
                folder = join(os.path.dirname(file), package[len(module[1]) + 1 :])
                if self.project.listing(folder):
                    return folder
        return None

    def file(self, package: str, function: str) -> str | None:
        if (folder := self.folder(package)) is None:
            return None
        if folder not in self._tests:
            files = [join(folder, name) for name in sorted(self.project.listing(folder)) if name.endswith("_test.go")]
            self._tests[folder] = {name: file for file in files for name in _FUNCTION.findall(self.project.read(file))}
        return self._tests[folder].get(function)


def _case(package: str, test: str, events: _Seen, packages: _Packages) -> Case:
    names = tuple(test.split("/"))
    file = packages.file(package, names[0])
    place, message = places.NOWHERE, None
    if events.status != "passed":
        output = events.output
        place = _place(output, packages.folder(package), file, packages.project)
        message = _said(_from_failure(output, place)) or ("a subtest failed" if events.has_failed_subtest else None)
    return Case(
        id=f"{package}.{test}",
        status=events.status or "failed",
        names=names,
        file=file,
        message=message,
        failure_file=place[0],
        failure_line=place[1],
        duration_s=events.seconds,
        runner="go",
        selector=_as_argument(packages.folder(package), packages.project),
    )


def _broken(package: str, output: str, packages: _Packages) -> Case:
    failure_file, failure_line = places.anywhere(output, packages.project, packages.folder(package))
    return Case(
        id=package,
        status="failed",
        is_suite_error=True,
        message=_said(output) or "the package could not be built, or failed outside its tests",
        failure_file=failure_file,
        failure_line=failure_line,
        runner="go",
        selector=_as_argument(packages.folder(package), packages.project),
    )


def _as_argument(folder: str | None, project: Project) -> str | None:
    if folder is None:
        return None
    path = os.path.relpath(f"/{folder}", f"/{project.script.folder}")
    return path if path.split("/")[0] in (".", "..") else f"./{path}"


def _build_errors(package: str, printed: str) -> str:
    """Return a package's compiler errors from the gate's output, where versions before Go 1.24 put them."""
    for block in f"\n{printed}".split("\n# ")[1:]:
        heading, _, errors = block.partition("\n")
        if heading.partition(" ")[0].removesuffix("_test") == package:
            return errors[:MOST_DETAIL_CHARS]
    return ""


def _from_failure(output: str, place: places.Place) -> str:
    """Drop what a chatty test logged before it failed, which would fill the message."""
    mark = f"{os.path.basename(place[0])}:{place[1]}: " if place[0] else "\npanic: "
    at = max(output.find(mark), output.find("\npanic: "))
    return output[at:] if at > _MOST_LEADING_CHARS else output


def _said(output: str) -> str:
    lines = output.partition("\ngoroutine ")[0].splitlines()
    return "\n".join(line.strip() for line in lines if not _FRAMING.match(line)).strip()


def _place(output: str, folder: str | None, test_file: str | None, project: Project) -> places.Place:
    """Find where a test failed. `t.Log` and `t.Error` print alike, so the source must tell them apart."""
    logged, _, stack = output.partition("\ngoroutine ")
    frames = []
    for printed, number in re.findall(r"^\t(/.{1,1000}\.go):(\d{1,9})", stack, re.MULTILINE):
        if path := project.locate(printed):
            frames.append((path, int(number)))
    if frames:
        return places.choose(frames, test_file, is_assertion=False)
    place = places.NOWHERE
    for found in filter(None, map(_LOGGED.match, logged.splitlines())):
        if path := project.locate(found[1], folder):
            place = path, int(found[2])
            if ".Log" not in project.line(path, int(found[2])):
                break
    return place


def _forms(cases: Sequence[Case], script: Script, files: list[str]) -> Forms:
    packages = unique(case.selector for case in cases) if all(case.selector for case in cases) else []
    has_packages = any(word.startswith(".") for word in script.before)
    if has_packages:
        packages = []
    if not all(case.names for case in cases):
        yield packages
        return
    # A pattern has a part for each level of subtests, so it can single out only one of them.
    levels = [[name] for name in cases[0].names] if len(cases) == 1 else [[case.names[0] for case in cases]]
    pattern = "/".join(map(exactly, levels))
    for paths in (packages, []):
        yield [f"-run={pattern}", *paths]
        yield ["-run", pattern, *paths]


def _without_subtest(case: Case) -> Case:
    return dataclasses.replace(case, names=case.names[:1])


FORMAT = Format(
    read,
    how_to_write='go test -json ./... > "$GATERUNNER_REPORT"',
    is_output=True,
    most_bytes=go_log.MOST_LOG_BYTES,
    condense=go_log.condense,
)
RERUN = Rerun(_forms, with_siblings=_without_subtest, stop_early="-failfast")
