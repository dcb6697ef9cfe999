"""Print what `falsify --changed` found: for a terminal, as Markdown, and for a worker. Source stays text in each."""

from __future__ import annotations

from collections import Counter, defaultdict

from gaterunner.gates.formats import fenced, inline
from gaterunner.util import text
from gaterunner.vet.change import Change

from .outcome import Falsification, Fault

_MARKS = {"caught": "held", "missed": "not held", "untried": "untried"}
_CONTEXT_LINES = 2
_MOST_DIFF_ROWS, _MOST_ROW_CHARS, _MOST_QUOTED_CHARS = 400, 160, 48
_MOST_FOR_A_WORKER, _MOST_WORKER_CHARS = 7, 1450


def marked_diff(change: Change, faults: list[Fault]) -> str:
    """Return the lines that got a fault, each with its mark, among their neighbours. `+` marks a changed line."""
    by_file: dict[str, dict[int, str]] = defaultdict(dict)
    for fault in faults:
        by_file[fault.path][fault.line] = _MARKS[fault.outcome]
    rows = []
    # A cut takes the end, so the files with a line that is not held come first.
    for path, marks in sorted(by_file.items(), key=lambda each: _MARKS["missed"] not in each[1].values()):
        lines, added = change.read(change.new, path).splitlines(), change.added_lines(path)
        near = {number for line in marks for number in range(line - _CONTEXT_LINES, line + _CONTEXT_LINES + 1)}
        rows.append(text.line(path))
        shown = sorted(number for number in near if 1 <= number <= len(lines))
        for previous, number in zip([None, *shown], shown, strict=False):
            if previous is not None and number > previous + 1:
                rows.append(f"{'':8} {'...':>5}")
            source = text.line(text.decode(lines[number - 1][:_MOST_ROW_CHARS]).lstrip("\ufeff").expandtabs(4))
            rows.append(f"{marks.get(number, ''):8} {number:5} {'+' if number in added else ' '} {source}".rstrip())
    if len(rows) > _MOST_DIFF_ROWS:
        rows[_MOST_DIFF_ROWS:] = [f"[... {len(rows) - _MOST_DIFF_ROWS} more lines ...]"]
    return "".join(row + "\n" for row in rows)


def sentence(fault: Fault) -> str:
    """Say what a missed fault shows, as in: fee.py:2: with `>=` for `>`, every test still passes."""
    original, replacement = _quoted(fault.original), _quoted(fault.replacement)
    if not fault.replacement:
        edit = f"without {original}"
    elif not fault.original:
        edit = f"with {replacement} put back"
    else:
        edit = f"with {replacement} for {original}"
    reason = f" ({fault.reason})" if fault.reason else ""
    return text.line(f"{fault.path}:{fault.line}: {edit}, every test still passes{reason}")


def _quoted(code: str) -> str:
    words = " ".join(code.split())
    return f"`{words if len(words) <= _MOST_QUOTED_CHARS else words[: _MOST_QUOTED_CHARS - 3] + '...'}`"


def headline(found: Falsification) -> str:
    if found.problem:
        return text.line(f"not ok: {found.problem}")
    if not found.faults:
        return "ok: no changed line of source takes a fault"
    counts = ", ".join(f"{count} {outcome}" for outcome, count in found.counts.items())
    return f"{'ok' if found.ok else 'not ok'}: of {len(found.faults)} fault{'s' * (len(found.faults) > 1)}, {counts}"


def _missed(found: Falsification) -> list[Fault]:
    return [fault for fault in found.faults if fault.outcome == "missed"]


def untried(found: Falsification) -> list[str]:
    """Return a line for each reason that a fault went untried."""
    reasons = Counter(fault.reason for fault in found.faults if fault.outcome == "untried")
    return [text.line(f"{count} untried: {reason}") for reason, count in reasons.items() if reason != found.problem]


def terminal(found: Falsification) -> str:
    """The conclusion comes last, as the end is what stays on the screen."""
    rows = [f"  | {row}" for row in text.plain(found.diff).splitlines()]
    return "\n".join([*rows, *untried(found), *map(sentence, _missed(found)), headline(found)])


def markdown(found: Falsification) -> str:
    rows = [f"## gaterunner falsify: {inline(headline(found))}", ""]
    rows += [f"- {inline(row)}" for row in [*map(sentence, _missed(found)), *untried(found)]]
    if found.diff:
        rows += ["", fenced(found.diff, "text")]
    return "\n".join(rows) + "\n"


def few_missed(found: Falsification) -> list[Fault]:
    """Return as many missed faults as a worker should read, taken from each file in turn."""
    seen: Counter[str] = Counter()
    turns = []
    for fault in _missed(found):
        turns.append((seen[fault.path], fault))
        seen[fault.path] += 1
    room, few = _MOST_WORKER_CHARS - len(for_worker(found, [])), []
    for _, fault in sorted(turns, key=lambda turn: turn[0])[:_MOST_FOR_A_WORKER]:
        room -= len(sentence(fault)) + 1
        if room >= 0:
            few.append(fault)
    return sorted(few, key=lambda fault: (fault.path, fault.line))


def for_worker(found: Falsification, few: list[Fault]) -> str:
    rows = [headline(found)[:500], *map(sentence, few)]
    if rest := len(_missed(found)) - len(few):
        rows.append(f"{rest} more were missed.")
    if _missed(found):
        rows.append("Add a test that fails with each of these edits, unless the edit changes no behaviour.")
    return "\n".join([*rows, *(row[:160] for row in untried(found)[:2])])
