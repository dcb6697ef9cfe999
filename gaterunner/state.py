"""The state folder: spills, the ledger, keys and pins. It is private to the user, and no gate sees it."""

from __future__ import annotations

import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    T = TypeVar("T")

DATA = os.path.join(os.path.dirname(os.path.abspath(__file__)), "data")
_tables: dict[str, dict[str, Any]] = {}


def locate() -> str:
    base = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(base):  # the XDG rule: a relative value is ignored
        base = os.path.expanduser("~/.local/state")
    return os.path.realpath(os.path.join(base, "gaterunner"))


def make(state: str, *names: str) -> str:
    """Create a folder in the state folder, 0700 at each level, and return its path."""
    path = os.path.join(state, *names)
    if not os.path.isdir(path):
        if names:
            make(state, *names[:-1])
        os.makedirs(path, 0o700, exist_ok=True)
    return path


def write(path: str, content: bytes, *, durable: bool = True) -> None:
    """Replace a file in one step, 0600, so that no reader sees half of it."""
    draft = f"{path}.{os.urandom(6).hex()}.part"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        if os.path.exists(draft):
            os.unlink(draft)


def cached(name: str, source: bytes, build: Callable[[], T], slot: bytes | None = None) -> T:
    """What `build` makes of `source`, kept on disk: importing its tools costs more than a gate does.

    Sources that share a `slot` replace each other, so that edits leave no trail of files.
    """
    from binascii import crc32

    state = locate()
    path = os.path.join(state, "cache", f"{name}-{crc32(slot or source):08x}")
    try:
        with open(path, "rb") as file:
            check, body = file.read(4), file.read()
        if crc32(body).to_bytes(4) == check and (entry := marshal.loads(body))[0] == source:
            value: T = entry[1]
            return value
    except (OSError, ValueError, EOFError):
        pass
    value = build()
    kept: Any = source, value
    body = marshal.dumps(kept)
    try:
        make(state, "cache")
        write(path, crc32(body).to_bytes(4) + body, durable=False)
    except OSError:
        pass
    return value


def table(name: str) -> dict[str, Any]:
    """One of the tables that ship in policy/. Callers must not change it."""
    if name not in _tables:
        with open(os.path.join(DATA, "policy", f"{name}.toml"), "rb") as file:
            source = file.read()
        _tables[name] = cached(name, source, lambda: __import__("tomllib").loads(source.decode()))
    return _tables[name]
