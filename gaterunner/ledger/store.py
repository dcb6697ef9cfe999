"""Appending to the ledger.

A run is two rows: `start`, written before the gate starts, and `end`. A call that started nothing has
only an `end`. Rows are never changed, so a run that never finished is a `start` without its `end`.
"""

from __future__ import annotations

import _thread
import json
import os
import sqlite3
import time
from hashlib import sha256

from gaterunner.util import state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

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
_BUSY_S = 10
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


class LedgerError(Exception):
    """The ledger cannot be used; the text says why."""


def link(previous: str, row: Sequence[Any]) -> str:
    """The hash of a row, given the one before it."""
    return sha256(json.dumps([previous, *row]).encode()).hexdigest()


def storable(text: str | None) -> str | None:
    """SQLite takes no lone surrogate, which is how Python holds a path that is not UTF-8."""
    return text and text.encode(errors="backslashreplace").decode()


def check_version(db: sqlite3.Connection, path: str) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise LedgerError(f"{path} is of version {version}, from a later gaterunner, and is left as it is")
    return version


def connect_gently(path: str) -> sqlite3.Connection:
    """A connection for reading, which leaves the files as it found them.

    On closing, a writable one folds a write-ahead log into the file. A read-only one leaves an empty log behind.
    """
    mode = "ro" if os.path.exists(path + "-wal") else "rw"
    escaped = "".join(f"%{byte:02x}" for byte in os.fsencode(path))
    return sqlite3.connect(f"file:{escaped}?mode={mode}", _BUSY_S, isolation_level=None, uri=True)


class Ledger:
    """One process's connection, for any of its threads."""

    def __init__(self, state_folder: str) -> None:
        self._state = state_folder
        self._path = os.path.join(state_folder, FILE_NAME)
        self._lock = _thread.allocate_lock()
        self._db: sqlite3.Connection | None = None
        self._opened: tuple[int, int] | None = None

    def append(self, fields: dict[str, Any], body: dict[str, Any]) -> None:
        """`fields` are columns. Raises LedgerError."""
        values = {name: storable(value) if isinstance(value, str) else value for name, value in fields.items()}
        values |= {"at": time.time(), "body": json.dumps(body)}
        with self._lock:
            try:
                self._insert(self._connection(), values)
            except (sqlite3.Error, OSError) as error:
                self._close()
                raise LedgerError(f"{self._path}: {getattr(error, 'strerror', None) or error}") from None

    def _insert(self, db: sqlite3.Connection, values: dict[str, Any]) -> None:
        with db:
            db.execute("BEGIN IMMEDIATE")
            version = check_version(db, self._path)
            for statement in _SCHEMA if version == 0 else ():
                db.execute(statement)
            head = db.execute("SELECT seq, hash FROM head").fetchone()
            if not (head and isinstance(head[0], int) and isinstance(head[1], str)):
                raise LedgerError(f"{self._path} is damaged; see `gaterunner verify`")
            row = [head[0] + 1, *map(values.get, COLUMNS[1:])]
            row.append(link(head[1], row))
            db.execute(f"INSERT INTO rows VALUES ({', '.join('?' * len(row))})", row)
            db.execute("UPDATE head SET seq = ?, hash = ?", (row[0], row[-1]))

    def _connection(self) -> sqlite3.Connection:
        """Opened again after a fork, or if the file was removed: rows written to the old one would be lost."""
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
        if self._db and self._opened == (os.getpid(), inode):
            return self._db
        self._close()
        if os.path.exists(self._path + "-wal"):  # perhaps a later version's, which is not ours to fold in
            probe = connect_gently(self._path)
            try:
                check_version(probe, self._path)
            finally:
                probe.close()
        self._db = db = sqlite3.connect(self._path, _BUSY_S, isolation_level=None, check_same_thread=False)
        check_version(db, self._path)
        _use_wal(db)
        # Whole after any kill. Only a power cut can lose the last rows, and never leaves half of one.
        db.execute("PRAGMA synchronous = NORMAL")
        self._opened = os.getpid(), inode
        return db

    def _close(self) -> None:
        if self._db:
            self._db.close()
        self._db = self._opened = None

    def close(self) -> None:
        with self._lock:
            self._close()


def _use_wal(db: sqlite3.Connection) -> None:
    """SQLite does not wait for its lock when it changes the journal mode, so many first writers collide."""
    deadline = time.monotonic() + _BUSY_S
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)
