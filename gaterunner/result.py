"""The result of a call: the same from the command line, the library and MCP."""

from __future__ import annotations

from .util.record import LazyModule, Record
from .util.text import line

TYPE_CHECKING = False  # importing typing would cost `gaterunner run` 2.6 ms
if TYPE_CHECKING:
    import typing
else:
    globals().update(typing=LazyModule("typing"))  # a plain assignment would confuse linters


class Sandbox(Record):
    """How the gate was confined.

    Attributes:
        mode: "read-only", "scratch", "workspace-write" or "danger-full-access".
        runner: "bwrap" or "landlock", or None without a sandbox.
        enforcement: "full" if every promise held, "partial" if there are gaps, and "none" if the gate ran
            unconfined or did not run.
        gaps: The promises that this host could not keep.
        connect: What the gate was allowed to connect to, as the policy lists it. In JSON it is left out if empty.
    """

    mode: str
    runner: str | None
    enforcement: typing.Literal["full", "partial", "none"]
    gaps: list[str]
    connect: list[str] = []  # noqa: RUF012


class Output(Record):
    """What the gate printed on one stream.

    Attributes:
        text: Its start and its end, within the output cap, and safe to print.
        bytes: How much it printed in all.
        truncated: Whether `text` was cut to fit the cap.
        spill: The path of the file that has every byte, if `text` was cut or a redrawn line's earlier states
            were left out.
    """

    text: str = ""
    bytes: int = 0
    truncated: bool = False
    spill: str | None = None


class Usage(Record):
    """What the gate consumed.

    Attributes:
        cpu_s: The processor time of all of its processes.
        max_rss_bytes: The peak memory of its largest process.
    """

    cpu_s: float = 0.0
    max_rss_bytes: int = 0


class Change(Record):
    """A write that a gate made in scratch mode.

    Attributes:
        path: From the workspace.
        kind: What happened to it.
        kept: Whether it was copied into the workspace, as a gate with `keep` asks. Otherwise it was dropped.
    """

    path: str
    kind: typing.Literal["added", "modified", "deleted"]
    kept: bool = False


class Failure(Record):
    """One test that failed. A field is None where the report does not say.

    Attributes:
        id: The test's name, as its runner prints it.
        file: The file of the failing assertion, from the workspace.
        line: Its line, counted from 1.
        message: What the runner said of it.
        argv: Arguments that this gate accepts, and that run this test alone.
    """

    id: str
    file: str | None = None
    line: int | None = None
    message: str | None = None
    argv: list[str] | None = None


class Tests(Record):
    """What a gate's `report` says of its tests.

    Attributes:
        passed: How many passed.
        failed: How many failed, or could not be run.
        skipped: How many were skipped, or failed as expected.
        failures: The first failures, as many as fit the output cap.
        omitted: How many failures did not fit.
    """

    __test__ = False  # or pytest would try to collect it from a module that imports it

    passed: int
    failed: int
    skipped: int
    failures: list[Failure]
    omitted: int = 0


class Result(Record):
    """What became of one call. Later releases may add fields and codes.

    Attributes:
        schema: The version of this shape, 1.
        run_id: Names the run in `gaterunner log` and `gaterunner output`.
        status: "passed" or "failed" if the gate ran to its end; "stopped" if gaterunner ended it; "refused" if
            the policy forbids the call; "error" if the host or the policy is at fault.
        code: Why, such as "TOOL_TIMEOUT". None if the gate's exit status says it all.
        message: The same in words, with the remedy.
        gate: The named gate, if one was asked for.
        script: The script's path, from the workspace if it lies there.
        argv: The script's arguments, with secrets masked.
        hints: What the sandbox may have had to do with a failure. They never change a verdict.
        exit_code: None if the gate did not start, or was ended by a signal.
        signal: That signal's name, such as "SIGKILL".
        duration_s: How long the gate ran.
        sandbox: How it was confined. None if the call was refused.
        stdout: What it printed there.
        stderr: What it printed there.
        usage: What it consumed.
        changes: In scratch mode, its first writes in order of path. Otherwise None.
        changes_omitted: How many more there were.
        tests: What its report says. None if it has no `report`.
    """

    schema: int
    run_id: str
    status: typing.Literal["passed", "failed", "stopped", "error", "refused"]
    code: str | None
    message: str | None
    gate: str | None
    script: str | None
    argv: list[str]
    hints: list[str]
    exit_code: int | None = None
    signal: str | None = None
    duration_s: float = 0.0
    sandbox: Sandbox | None = None
    stdout: Output = Output()
    stderr: Output = Output()
    usage: Usage = Usage()
    changes: list[Change] | None = None
    changes_omitted: int = 0
    tests: Tests | None = None

    def to_dict(self) -> dict[str, typing.Any]:
        """The result as JSON's types, in the shape of result.schema.json."""
        fields: dict[str, typing.Any] = {name: _plain(value) for name, value in vars(self).items()}
        if self.sandbox and not self.sandbox.connect:
            del fields["sandbox"]["connect"]
        return fields


def _plain(value: object) -> object:
    if isinstance(value, Record):
        return {name: _plain(field) for name, field in vars(value).items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def headline(result: Result) -> str:
    """One line that opens with the status."""
    if result.code:
        opening = f"{result.status}: {result.code}: {result.message}"
    else:
        opening = f"{result.status}: {result.signal or f'exit {result.exit_code}'} in {result.duration_s:.2f} s"
    if (sandbox := result.sandbox) and result.status != "error":
        gaps = f", gaps: {', '.join(sandbox.gaps)}" if sandbox.gaps else ""
        connect = f", connect: {', '.join(sandbox.connect)}" if sandbox.connect else ""
        opening += f" ({sandbox.mode}, {sandbox.runner or 'no sandbox'}{gaps}{connect})"
    if result.tests and (counts := tally(result.tests)):
        opening += f"; tests: {counts}"
    return line(opening)


def tally(tests: Tests) -> str:
    """Such as "1 failed, 20 passed". Empty if there are no tests."""
    counts = {"failed": tests.failed, "passed": tests.passed, "skipped": tests.skipped}
    return ", ".join(f"{count} {word}" for word, count in counts.items() if count)


def title(failure: Failure) -> str:
    """A failure's id, and its place if that is known."""
    if not failure.file:
        return failure.id
    return f"{failure.id} at {failure.file}:{failure.line}" if failure.line else f"{failure.id} in {failure.file}"


def failing(result: Result, most: int = 10) -> list[str]:
    """A line for each of the first tests that failed."""
    if not result.tests:
        return []
    rows = []
    for failure in result.tests.failures[:most]:
        opening = (failure.message or "").partition("\n")[0][:200]
        rows.append(f"failed: {title(failure)}: {opening}" if opening else f"failed: {title(failure)}")
    if rest := result.tests.failed - len(rows):
        rows.append(f"failed: {rest} more")
    return list(map(line, rows))


def notes(result: Result, most_changes: int = 20) -> list[str]:
    """The tests that failed, the hints, and what became of the writes in scratch mode."""
    return [*failing(result), *(line(f"hint: {hint}") for hint in result.hints), *writes(result, most_changes)]


def writes(result: Result, most: int = 20) -> list[str]:
    """A line for each of the first writes in scratch mode, with those that were kept first."""
    changes = sorted(result.changes or [], key=lambda change: not change.kept)
    rows = [f"{'kept' if change.kept else 'dropped'}: {change.kind} {change.path}" for change in changes[:most]]
    if rest := len(changes[most:]) + result.changes_omitted:
        # Of a gate that keeps its writes, those that were not listed may have gone either way.
        rows.append(f"changed: {rest} more" if changes and changes[0].kept else f"dropped: {rest} more")
    return list(map(line, rows))
