"""Checking the ledger's chain of hashes."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .reader import Damaged, snapshot
from .store import COLUMNS, GENESIS, LedgerError, link

_ROWS = f"SELECT {', '.join(COLUMNS)}, hash FROM rows"
# A receipt is checked in constant time. An edit further back either breaks the chain, which `audit`
# finds, or comes with new hashes for all that follows, the signed row among them.
RECENT_ROWS = 1000


@dataclass(frozen=True)
class Audit:
    rows: int
    problems: list[str]


def head(state_folder: str) -> tuple[int, str] | None:
    """Return the last row's number and hash, if there is a row and it can be read."""
    try:
        with snapshot(state_folder) as db:
            match db and db.execute("SELECT seq, hash FROM rows ORDER BY seq DESC LIMIT 1").fetchone():
                case (int(seq), str(digest)):
                    return seq, digest
    except LedgerError:
        pass  # each result already says that it could not be written
    return None


def audit(state_folder: str, anchors: Sequence[tuple[int, str, str]] = ()) -> Audit:
    """Check every row. `anchors` are signed heads, each with its receipt. Raises LedgerError if it cannot look."""
    try:
        with snapshot(state_folder) as db:
            rows = 0
            problems: list[str] = []
            if db:
                rows, last, problems = _follow(db.execute(f"{_ROWS} ORDER BY seq"), (0, GENESIS))
                problems += _ending(db.execute("SELECT seq, hash FROM head").fetchall(), last)
            if lost := [(seq, receipt) for seq, digest, receipt in anchors if _hash_of(db, seq) != digest]:
                seq, receipt = min(lost)
                problems.append(f"row {seq} is not the one that {receipt} signed: the ledger was rewritten or cut")
            return Audit(rows, problems)
    except Damaged as error:
        return Audit(0, [str(error)])


def holds(state_folder: str, seq: int, digest: str) -> list[str]:
    """Say what is wrong with a signed head and the rows just before it. Raises LedgerError if it cannot look."""
    try:
        with snapshot(state_folder) as db:
            if not db or _hash_of(db, seq) != digest:
                return [f"row {seq}, which the receipt signed, is gone or is another: the ledger was rewritten or cut"]
            start = max(seq - RECENT_ROWS, 0)
            rows = db.execute(f"{_ROWS} WHERE seq > ? AND seq <= ? ORDER BY seq", (start, seq))
            return _follow(rows, (start, _hash_of(db, start) if start else GENESIS))[2]
    except Damaged as error:
        return [str(error)]


def _hash_of(db: sqlite3.Connection | None, seq: int) -> Any:
    row = db.execute("SELECT hash FROM rows WHERE seq = ?", (seq,)).fetchone() if db and 0 < seq < 1 << 63 else None
    return row and row[0]


def _follow(rows: sqlite3.Cursor, last: tuple[int, Any]) -> tuple[int, tuple[int, Any], list[str]]:
    """Goes on from each row's own hash, so that one bad row does not condemn all that follow."""
    count, problems = 0, []
    for *row, digest in rows:
        count, seq = count + 1, row[0]
        if not isinstance(seq, int):
            raise Damaged("a row has no number")
        if seq > last[0] + 1:
            problems.append(_missing(last[0] + 1, seq - 1))
        elif not _is_linked(last[1], row, digest):
            problems.append(f"row {seq} does not match its hash: it was edited, moved or inserted")
        last = seq, digest
    return count, last, problems


def _is_linked(previous: Any, row: list[Any], digest: object) -> bool:
    try:
        return link(previous, row) == digest
    except TypeError:  # a blob, which gaterunner never writes
        return False


def _ending(heads: list[Any], last: tuple[int, Any]) -> list[str]:
    match heads:
        case [only] if only == last:
            return []
        case [(int(seq), _)] if seq > last[0]:
            return [_missing(last[0] + 1, seq)]
    return [f"the recorded head is not the last row, {last[0]}"]


def _missing(first: int, last: int) -> str:
    return f"row {first} was removed" if first == last else f"rows {first} to {last} were removed"
