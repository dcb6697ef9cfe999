"""`read_output`: a page of what one of this server's runs printed."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel, spills
from gaterunner.ledger import paging
from gaterunner.result import Result
from gaterunner.session.core import Session
from gaterunner.session.output import pruning
from gaterunner.util import text

from . import search
from .answers import Answer, failures, fenced

_RUNS = 5 * pruning.KEEP_RUNS  # most of what is older has been pruned
_RUNS_WITH_FAILURES = 100
_FRAME_BYTES = 320  # the most that the opening lines and the fence take from the cap
_LEAST_PAGE = 64  # so that paging gets ahead under any cap
_CUT = "[...]\n"


class Reader:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._printed: dict[str, list[str]] = {}  # by run id, the streams that are not empty
        self._failures: dict[str, str] = {}  # by run id, the failed tests of a run that printed nothing on stdout

    def allow(self, result: Result) -> None:
        """Other servers and workspaces share the state folder, and their runs are not this caller's to read."""
        self._printed[result.run_id] = [name for name in spills.STREAMS if getattr(result, name).bytes]
        if len(self._printed) > _RUNS:
            del self._printed[next(iter(self._printed))]
        # A runner may write only its report. A brief answer cuts the failures short, and they are nowhere else.
        if result.tests and result.tests.failures and not result.stdout.bytes:
            self._failures[result.run_id] = failures(result.tests)
        if len(self._failures) > _RUNS_WITH_FAILURES:
            del self._failures[next(iter(self._failures))]

    def read(self, arguments: dict[str, Any], cancel: Cancel) -> Answer:
        """Blocks. Raises Refusal."""
        run_id = arguments["run_id"]
        if (printed := self._printed.get(run_id)) is None:
            message = f"this server has no run {text.quoted(run_id)}; give the run_id of one of its results, not a path"
            raise Refusal("BAD_REQUEST", message)
        try:
            first, last = paging.parse_range(arguments.get("lines"))
        except ValueError as error:
            raise Refusal("BAD_REQUEST", str(error)) from None
        if arguments.keys() == {"run_id"} and (failed := self._failures.get(run_id)):
            aside = "; stderr is not" if printed else ""
            return Answer(f"stdout is empty{aside}. The report has these:\n{fenced('failures', failed)}")
        stream = arguments.get("stream") or next(iter(printed), "stdout")
        if stream not in printed:
            return Answer(f"{stream} is empty" + "".join(f"; {other} is not" for other in printed))
        if not (path := spills.locate(self._session.policy.state, run_id, stream)):
            raise Refusal("BAD_REQUEST", f"the {stream} of that run is no longer kept; run the gate again")
        others = [] if "stream" in arguments else printed[1:]
        aside = "".join(f"; {other} has output too" for other in others)
        return self._page(path, aside, first, last, arguments.get("grep"), cancel)

    def _page(self, path: str, aside: str, first: int, last: int | None, grep: str | None, cancel: Cancel) -> Answer:
        stream = os.path.basename(path)
        room = max(self._session.policy.limits.output_bytes - _FRAME_BYTES, _LEAST_PAGE)
        with open(path, "rb") as spill:
            total = paging.count(spill)
            spill.seek(0)
            if grep is not None:
                rows, finished = search.search(self._session, path, grep, first, last, cancel)
                page = _Page(rows, room)
                opening = f"{len(page.rows)} matching in {stream}, which has {total} lines"
            else:
                page, finished = _Page(paging.select(spill, first, last, None), room), True
                chosen = f"lines {first}:{first + len(page.rows) - 1}" if page.rows else "no such lines"
                opening = f"{chosen} of {stream}, which has {total}"
        notes = [opening + aside]
        if page.is_cut:
            notes.append("this line is too long to show whole; grep shows the part around a match")
        if page.next and page.next <= min(total, last or total):
            notes.append(f'more: lines "{page.next}:{last or ""}"')
        elif not finished:
            stopped = f"grep was stopped at its limit of {search.SEARCH_S} s or of memory"
            advice = "use a simpler pattern, with no repeat inside a repeat, or fewer lines"
            if not page.rows:
                raise Refusal("BAD_REQUEST", f"{stopped}; {advice}")
            notes.append(f"incomplete: {stopped}; {advice}")
        if page.rows:
            notes.append(fenced(stream, "".join(page.rows)))
        return Answer("\n".join(notes))


class _Page:
    """As many whole lines as fit, or the start of a first one that does not."""

    def __init__(self, lines: Iterable[tuple[int, bytes]], room: int) -> None:
        self.rows: list[str] = []
        self.next: int | None = None  # the line to go on from
        self.is_cut = False
        for number, line in lines:
            row = text.decode(line).encode()
            is_whole = line.endswith(b"\n") or len(line) < paging.PIECE_BYTES
            if len(row) <= room and is_whole:
                self.rows.append(row.decode())
                room -= len(row)
                continue
            self.is_cut = not self.rows
            self.next = number + 1 if self.is_cut else number
            if self.is_cut:
                self.rows.append(row[: room - len(_CUT)].decode(errors="ignore") + _CUT)
            break
