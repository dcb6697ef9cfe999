"""Opening the ledger to read it."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from .store import FILE_NAME, VERSION, LedgerError, check_version, connect_gently

_NOT_THE_FILES_FAULT = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


class Damaged(LedgerError):
    """The file is not as gaterunner left it."""


@contextmanager
def snapshot(state_folder: str) -> Iterator[sqlite3.Connection | None]:
    """Open the ledger as it stands at one moment. Gives None if nothing was ever recorded. Raises LedgerError."""
    path = os.path.join(state_folder, FILE_NAME)
    try:
        try:
            os.stat(path)
        except FileNotFoundError:
            yield None
            return
        with closing(connect_gently(path)) as db:
            db.execute("BEGIN")
            version = check_version(db, path)
            if version != VERSION and db.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise Damaged(f"{path} is damaged: it has tables, but no version")
            yield db if version == VERSION else None
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _NOT_THE_FILES_FAULT:
            raise LedgerError(f"{path} cannot be read: {error}") from None
        raise Damaged(f"{path} is damaged: {error}") from None
    except UnicodeDecodeError:  # SQLite's own message, when it quotes a damaged schema
        raise Damaged(f"{path} is damaged: its schema is not text") from None
    except OSError as error:
        raise LedgerError(f"{path} cannot be read: {error.strerror}") from None
