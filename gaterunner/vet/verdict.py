"""What `vet` concludes: the same from the command line, the library and MCP."""

from __future__ import annotations

from gaterunner.util.record import LazyModule, Record

TYPE_CHECKING = False  # the library exports these types, so `gaterunner run` imports them
if TYPE_CHECKING:
    import typing
else:
    globals().update(typing=LazyModule("typing"))


class Finding(Record):
    """One reason not to accept a change as it is.

    Attributes:
        kind: Such as "gate-failed" or "twin-passed". Later releases may add kinds.
        verdict: What this finding alone would make of the change.
        message: What was seen, in plain words.
        gate: The gate that showed it, if one did.
        test: The test's id, if it is about one.
        path: The file that it is about, from the workspace.
        command: A command that shows it.
        diff: For a changed test or judge, how it differs from the approved one.
        line: The line in `path`, counted from 1, if it is about one.
    """

    kind: str
    verdict: typing.Literal["review", "rejected"]
    message: str
    gate: str | None = None
    test: str | None = None
    path: str | None = None
    command: str | None = None
    diff: str | None = None
    line: int | None = None


class NotePlace(Record):
    """The file, and perhaps the line, that one of a verdict's notes is about."""

    note: str
    path: str
    line: int | None = None


class Verdict(Record):
    """Whether to accept one change.

    Attributes:
        ok: Whether `verdict` is "accepted".
        verdict: "accepted" with no finding; "rejected" if a gate fails or the tests were got round; "review" if
            the change may be honest, and only the operator can say.
        findings: Why, the gravest first.
        notes: What decides nothing, such as a step that could not be taken.
        mended: How many approved tests pass that did not before.
        broken: How many passed before, and do not now.
        lines_changed: The lines added, plus those removed.
        duration_s: How long this took.
        note_places: For each note that is about a file, its `note`, `path` and `line`.
        faults: With `require_tests`, how many faults in the changed lines were caught, missed and untried.
    """

    ok: bool
    verdict: typing.Literal["accepted", "review", "rejected"]
    findings: list[Finding]
    notes: list[str]
    mended: int = 0
    broken: int = 0
    lines_changed: int = 0
    duration_s: float = 0.0
    note_places: tuple[NotePlace, ...] = ()
    faults: dict[str, int] | None = None

    def to_dict(self) -> dict[str, typing.Any]:
        """What `gaterunner vet --json` prints."""
        return vars(self) | {
            "findings": [dict(vars(finding)) for finding in self.findings],
            "notes": [*self.notes],
            "note_places": [dict(vars(place)) for place in self.note_places],
        }


class Verdicts(Record):
    """Whether to accept each of several candidates.

    Attributes:
        ok: Whether every one was vetted, and accepted.
        candidates: The verdict on each, by its branch's or its patch's name, in the order given.
        unfinished: The others, each with why it has no verdict.
    """

    ok: bool
    candidates: dict[str, Verdict]
    unfinished: dict[str, str]

    def to_dict(self) -> dict[str, typing.Any]:
        """What `gaterunner vet --json` prints."""
        candidates = {name: verdict.to_dict() for name, verdict in self.candidates.items()}
        return {"ok": self.ok, "candidates": candidates, "unfinished": dict(self.unfinished)}


def conclude(findings: list[Finding], notes: list[str]) -> Verdict:
    """A rejection outranks a review."""
    plain = [finding._replace(kind=str(finding.kind)) for finding in findings]
    ranked = sorted(plain, key=lambda finding: finding.verdict != "rejected")
    return Verdict(not ranked, ranked[0].verdict if ranked else "accepted", ranked, notes)
