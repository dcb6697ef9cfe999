"""The tables that ship in policy/, and the cache that spares a call from parsing them."""

from __future__ import annotations

import marshal
import os
from binascii import crc32

from . import state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    T = TypeVar("T")

PACKAGE_ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
DATA = os.path.join(PACKAGE_ROOT, "data")
_MOST_DOTS = 200
_loaded: dict[str, dict[str, Any]] = {}


def cached(name: str, source: bytes, build: Callable[[], T], slot: bytes | None = None) -> T:
    """Return what `build` makes of `source`, and keep it on disk: importing a parser costs more than a gate does.

    Sources that share a `slot` replace each other, so that edits leave no trail of files.
    """
    folder = state.locate()
    path = os.path.join(folder, "cache", f"{name}-{crc32(slot or source):08x}")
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
        state.make(folder, "cache")
        state.write(path, crc32(body).to_bytes(4) + body, durable=False)
    except OSError:
        pass
    return value


def load(name: str) -> dict[str, Any]:
    """Return one of the tables that ship in policy/. Callers must not change it."""
    if name not in _loaded:
        with open(os.path.join(DATA, "policy", f"{name}.toml"), "rb") as file:
            source = file.read()
        _loaded[name] = cached(name, source, lambda: __import__("tomllib").loads(source.decode()))
    return _loaded[name]


def parse_untrusted(text: str) -> dict[str, Any]:
    """Parse a caller's TOML file, or raise ValueError. tomllib takes quadratic memory on a key such as a.b.c..."""
    import tomllib

    if any(line.count(".") > _MOST_DOTS for line in text.split("\n")):
        raise ValueError(f"a line has more than {_MOST_DOTS} dots")
    return tomllib.loads(text)
