"""Appending to the ledger.

A run is two rows: `start`, written before the gate starts, and `end`. A call that started nothing has
only an `end`. Rows are never changed, so a run that never finished is a `start` without its `end`.
"""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
from hashlib import sha256

from gaterunner.util import state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from gaterunner.kernel import Cancel

VERSION = 1
FILE_NAME = "ledger.sqlite"
AFRESH = "to start a new one, move ledger.sqlite* and receipts/ out of the state folder"
GENESIS = "0" * 64
# What the hash covers, in order. `body` is JSON, with all that no query filters by.
COLUMNS = (
    "seq",
    "run_id",
    "kind",
    "at",
    "workspace",
    "gate",
    "script",
    "status",
    "code",
    "duration_s",
    "tree",
    "body",
)
_WAIT_S = 5.0  # for another program's lock
_HURRIED_WAIT_S = 0.25
_RETRY_S = 0.003
_SCHEMA = (
    """CREATE TABLE rows (
        seq INTEGER PRIMARY KEY, run_id TEXT NOT NULL, kind TEXT NOT NULL, at REAL NOT NULL, workspace TEXT,
        gate TEXT, script TEXT, status TEXT, code TEXT, duration_s REAL, tree TEXT, body TEXT NOT NULL,
        hash TEXT NOT NULL)""",
    # Apart from the rows, so that taking the last ones away shows.
    "CREATE TABLE head (seq INTEGER NOT NULL, hash TEXT NOT NULL)",
    f"INSERT INTO head VALUES (0, '{GENESIS}')",
    f"PRAGMA user_version = {VERSION}",
)
# Made on first use, so that a ledger of an earlier release gains it, and that release can still use the file.
_SPANS = """CREATE TABLE IF NOT EXISTS spans (
    id TEXT PRIMARY KEY, parent TEXT, name TEXT NOT NULL, workspace TEXT, started REAL NOT NULL, ended REAL)"""


class LedgerError(Exception):
    """The ledger cannot be used; the text says why."""


def link(previous: str, row: Sequence[Any]) -> str:
    """Return the hash of a row, given that of the one before it."""
    return sha256(json.dumps([previous, *row]).encode()).hexdigest()


def storable(text: str | None) -> str | None:
    """SQLite takes no lone surrogate, which is how Python holds a path that is not UTF-8."""
    return text and text.encode(errors="backslashreplace").decode()


def check_version(db: sqlite3.Connection, path: str) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise LedgerError(f"{path} is of version {version}, from a later gaterunner, and is left as it is")
    return version


def connect_gently(path: str, wait_s: float = _WAIT_S) -> sqlite3.Connection:
    """Open a connection for reading, which leaves the files as it found them.

    On closing, a writable one folds a write-ahead log into the file. A read-only one leaves an empty log behind.
    """
    mode = "ro" if os.path.exists(path + "-wal") else "rw"
    escaped = "".join(f"%{byte:02x}" for byte in os.fsencode(path))
    return sqlite3.connect(f"file:{escaped}?mode={mode}", timeout=wait_s, isolation_level=None, uri=True)


class Ledger:
    """One process's connection, for any of its threads.

    Another program can hold the ledger locked for as long as it likes. A write therefore waits only so long, and
    once one has given up, the next ones hardly wait until one succeeds: otherwise every call would pay in full.
    """

    def __init__(self, state_folder: str) -> None:
        self._state = state_folder
        self._path = os.path.join(state_folder, FILE_NAME)
        self._db: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._gave_up = False

    def connect(self) -> None:
        """Open the ledger ahead of the first write. Whatever goes wrong here, that write will report."""

        def change_nothing(db: sqlite3.Connection) -> None:
            """Make a write that changes nothing. Only a write has SQLite start its log, and wait for the disk."""
            db.execute(f"PRAGMA user_version = {check_version(db, self._path)}")

        with _lock:
            try:
                if not self._db:
                    self._commit(change_nothing)
            except (sqlite3.Error, OSError, LedgerError):
                self.close()

    def append(self, fields: dict[str, Any], body: dict[str, Any], cancel: Cancel | None = None) -> None:
        """Add a row to the chain. `fields` are its columns. Raises LedgerError."""
        values = {name: storable(value) if isinstance(value, str) else value for name, value in fields.items()}
        values |= {"at": time.time(), "body": json.dumps(body)}
        self._write(lambda db: self._insert(db, values), cancel)

    def put_span(
        self, span_id: str, parent: str | None, name: str, workspace: str, started: float, ended: float | None
    ) -> None:
        """Add a span, or give one its end. Raises LedgerError."""

        def put(db: sqlite3.Connection) -> None:
            db.execute(_SPANS)
            row = (span_id, parent, storable(name), storable(workspace), started, ended)
            db.execute("INSERT OR REPLACE INTO spans VALUES (?, ?, ?, ?, ?, ?)", row)

        self._write(put, None)

    def _write(self, change: Callable[[sqlite3.Connection], None], cancel: Cancel | None) -> None:
        begun = time.monotonic()
        while True:
            try:
                with _lock:
                    self._commit(change)
            except (sqlite3.Error, OSError) as error:
                is_locked = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
                is_hurried = self._gave_up or (cancel and cancel.is_set)
                if is_locked and time.monotonic() - begun < (_HURRIED_WAIT_S if is_hurried else _WAIT_S):
                    time.sleep(_RETRY_S)
                    continue
                self._gave_up = is_locked
                self.close()
                raise LedgerError(f"{self._path}: {getattr(error, 'strerror', None) or error}") from None
            self._gave_up = False
            return

    def _commit(self, change: Callable[[sqlite3.Connection], None]) -> None:
        db = self._connection()
        with db:
            db.execute("BEGIN IMMEDIATE")
            if check_version(db, self._path) == 0:
                for statement in _SCHEMA:
                    db.execute(statement)
            change(db)

    def _insert(self, db: sqlite3.Connection, values: dict[str, Any]) -> None:
        head = db.execute("SELECT seq, hash FROM head").fetchone()
        if not (head and isinstance(head[0], int) and isinstance(head[1], str)):
            raise LedgerError(f"{self._path} is damaged; see `gaterunner verify`")
        row = [head[0] + 1, *map(values.get, COLUMNS[1:])]
        row.append(link(head[1], row))
        db.execute(f"INSERT INTO rows VALUES ({', '.join('?' * len(row))})", row)
        db.execute("UPDATE head SET seq = ?, hash = ?", (row[0], row[-1]))

    def _connection(self) -> sqlite3.Connection:
        """Opened again if the file was removed: rows written to the old one would be lost."""
        try:
            inode = os.stat(self._path).st_ino
        except FileNotFoundError:
            state.make(self._state)
            # mknod opens nothing: closing any descriptor of the file would drop this process's SQLite locks.
            try:
                os.mknod(self._path, 0o600)
            except FileExistsError:
                pass
            inode = os.stat(self._path).st_ino
        if self._db and self._inode == inode:
            return self._db
        self.close()
        if os.path.exists(self._path + "-wal"):  # perhaps a later version's, which is not ours to fold in
            probe = connect_gently(self._path, wait_s=0)
            try:
                check_version(probe, self._path)
            finally:
                probe.close()
        # With no time-out of SQLite's own: `_write` does the waiting, where a cancel can end it.
        self._db = db = sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)
        _connected.add(self)
        check_version(db, self._path)
        db.execute("PRAGMA journal_mode = WAL")
        # Whole after any kill. Only a power cut can lose the last rows, and never leaves half of one.
        db.execute("PRAGMA synchronous = NORMAL")
        self._inode = inode
        return db

    def close(self) -> None:
        """Close the connection. A later write connects again."""
        with _lock:
            if self._db:
                self._db.close()
            self._db = self._inode = None
            _connected.discard(self)


def _before_fork() -> None:
    """SQLite forbids carrying a connection across a fork: even closing it in the child can damage the file."""
    _lock.acquire()
    for ledger in list(_connected):
        ledger.close()


def _after_fork_in_child() -> None:
    global _lock
    _lock = threading.RLock()


_lock = threading.RLock()  # held for one attempt at a write, and never while waiting
_connected: set[Ledger] = set()
os.register_at_fork(before=_before_fork, after_in_parent=lambda: _lock.release(), after_in_child=_after_fork_in_child)
