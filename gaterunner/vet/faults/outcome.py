"""What `falsify --changed` concludes: the same from the command line, the library and MCP."""

from __future__ import annotations

from gaterunner.util.record import LazyModule, Record

TYPE_CHECKING = False  # the library exports these types, so `gaterunner.run` imports them
if TYPE_CHECKING:
    import typing
else:
    globals().update(typing=LazyModule("typing"))

OUTCOMES = ("caught", "missed", "untried")


class Fault(Record):
    """One deliberate mistake in a changed line, and whether the tests noticed it.

    Attributes:
        path: The file, from the workspace.
        line: The line in the changed file, counted from 1.
        original: The text that was replaced.
        replacement: What stood there instead. It is empty if the text was dropped.
        outcome: "caught" if a test failed or hung, "missed" if every test passed, and otherwise "untried".
        by: The id of a test that caught it, if the report names one.
        reason: Why it is untried, or what else there is to know of its outcome.
    """

    path: str
    line: int
    original: str
    replacement: str
    outcome: typing.Literal["caught", "missed", "untried"]
    by: str | None = None
    reason: str | None = None


class Falsification(Record):
    """How well the tests hold the lines of a change.

    Attributes:
        ok: Whether no fault was missed, and there is no `problem`.
        faults: Every fault, by file and line.
        problem: What kept the tests from showing anything, such as one that fails with no fault.
        diff: The changed lines that got a fault, among their neighbours, each marked as held, not held or untried.
    """

    ok: bool
    faults: list[Fault]
    problem: str | None = None
    diff: str = ""

    @property
    def counts(self) -> dict[str, int]:
        """The number of faults with each outcome."""
        return {outcome: sum(fault.outcome == outcome for fault in self.faults) for outcome in OUTCOMES}

    def to_dict(self) -> dict[str, typing.Any]:
        """Return what `gaterunner falsify --changed --json` prints."""
        return vars(self) | {"faults": [dict(vars(fault)) for fault in self.faults], "counts": self.counts}
