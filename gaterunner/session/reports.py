"""Read a gate's `report` once it has run, and put what it says into the result."""

from __future__ import annotations

import json
from collections.abc import Callable

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel, Run
from gaterunner.policy import environment
from gaterunner.policy.model import Gate
from gaterunner.result import Failure, Result, Tests
from gaterunner.testresults import formats, readers, rerun, script
from gaterunner.testresults.model import MOST_BYTES, Case, Parsed, Unreadable
from gaterunner.testresults.project import Project, join
from gaterunner.util import paths, text, work


def attach(
    run: Run, gate: Gate, result: Result, mask: Callable[[str], str], cancel: Cancel
) -> tuple[Result, list[Case] | None]:
    """Return the result with its `tests`, and the cases. Those are None if the report does not name every test.

    A report can turn a pass into a failure, and never the other way.
    """
    project = _project(run, gate)
    try:
        with work.cancellable(cancel.check):
            parsed, problem = _read(run, gate.report or "", result, project, mask)
            failures = _fitting([case for case in parsed.cases if case.status == "failed"], run, gate, project)
    except Refusal as cancelled:
        if result.status != "stopped":  # which already says why
            result = result._replace(status="stopped", code=cancelled.code, message=cancelled.message)
        return result, None
    tests = Tests(
        passed=parsed.count("passed"),
        failed=parsed.count("failed"),
        skipped=parsed.count("skipped", "xfailed"),
        failures=failures,
        omitted=parsed.count("failed") - len(failures),
    )
    result = result._replace(tests=tests)
    if result.status == "passed" and tests.failed:
        message = f"the gate exited 0, but its report has {tests.failed} failed"
        result = result._replace(status="failed", code="TESTS_FAILED", message=message)
    elif result.status == "passed" and not parsed.count("passed", "xfailed"):
        why = problem or (f"all {tests.skipped} tests were skipped" if tests.skipped else "no test ran")
        result = result._replace(status="failed", code="NO_TESTS", message=f"the gate exited 0, but {why}")
    return result, None if problem or parsed.is_terse else parsed.cases


def _project(run: Run, gate: Gate) -> Project:
    policy = run.plan.policy
    root = run.plan.staging.source or policy.workspace
    seen_at = [policy.workspace, root]
    if run.scratch:
        seen_at.append(run.scratch.work)  # on Landlock, the gate runs in a copy at another path
    start = next((paths.shown(run.plan.call.cwd, top) for top in seen_at if paths.within(run.plan.call.cwd, top)), "")
    return Project(root, seen_at, script.read(policy, gate, root), start=join("", start))


def _read(
    run: Run, kind: str, result: Result, project: Project, mask: Callable[[str], str]
) -> tuple[Parsed, str | None]:
    """Return what the report says, and the reason if it could not be read."""
    report_format, printed = readers.format_named(kind), _printed(run)
    succeeded = result.status == "passed"
    try:
        with run.open_private(environment.REPORT, report_format.most_bytes) as file:
            data = report_format.condense(file, project) if report_format.condense else file.read(MOST_BYTES)
        return formats.parse(kind, data, project, printed, mask, succeeded=succeeded), None
    except FileNotFoundError:
        problem = f"it wrote no report; its script needs a line such as: {report_format.how_to_write}"
    except OSError as error:
        problem = f"its report cannot be read: {error.strerror}"
    except Unreadable as error:
        problem = f"its report cannot be read: {error}"
    if report_format.is_output and not succeeded:  # the output can say which tests failed, but earns no pass
        try:
            return formats.parse(kind, printed.encode(), project, printed, mask), problem
        except Unreadable:
            pass
    return Parsed([]), problem


def _printed(run: Run) -> str:
    """Return the gate's output: each stream whole if it is short, and otherwise its end."""
    return "\n".join(text.decode(bytes(stream.tail)) for stream in run.output.streams)


def _fitting(failed: list[Case], run: Run, gate: Gate, project: Project) -> list[Failure]:
    """Return as many of the first failures as fit in half of the output cap."""
    policy = run.plan.policy
    room = policy.limits.output_bytes // 2
    failures: list[Failure] = []
    for case in failed:
        work.check()
        argv = rerun.alone(policy, gate, project.script, case)
        failure = Failure(id=case.id, file=case.failure_file, line=case.failure_line, message=case.message, argv=argv)
        while not failures and _size(failure) > room and len(failure.message or "") > 20:
            message = failure.message or ""
            failure = failure._replace(message=formats.shortened(message, len(message) // 2))
        room -= _size(failure)
        if room < 0:
            break
        failures.append(failure)
    return failures


def _size(failure: Failure) -> int:
    return len(json.dumps(vars(failure), ensure_ascii=False).encode()) + len(", ")
