"""The state folder: spills, the ledger, keys and pins. It is private to the user, and no gate sees it."""

from __future__ import annotations

import os


def locate() -> str:
    base = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(base):  # the XDG rule: a relative value is ignored
        base = os.path.expanduser("~/.local/state")
    return os.path.realpath(os.path.join(base, "gaterunner"))


def make(state: str, *names: str) -> str:
    """Create a folder in the state folder, 0700 at each level, and return its path."""
    path = os.path.join(state, *names)
    if not os.path.isdir(path):
        for depth in range(len(names) + 1):
            os.makedirs(os.path.join(state, *names[:depth]), 0o700, exist_ok=True)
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
