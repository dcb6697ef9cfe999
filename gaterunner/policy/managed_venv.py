"""The virtual environment that Poetry or pipenv keeps for a checkout, outside it.

Both name it after a hash of the checkout's path, in a store that the operator's variables and settings choose. No file
of the workspace is read, since a caller could make one name any folder.
"""

from __future__ import annotations

import os
from collections.abc import Mapping

from gaterunner.util import paths

from . import grants
from .model import Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def of(policy: Policy, environ: Mapping[str, str]) -> str | None:
    """Return the real path of the environment for the workspace, or else for its home. A .venv comes first."""
    for checkout in dict.fromkeys((policy.workspace, policy.home)):
        if os.path.lexists(checkout + "/.venv"):
            return None
        if found := find(checkout, environ):
            route = paths.Route(found)
            # A gate that can write the store could plant a link there, to any folder.
            return None if route.has_link_in(grants.untrusted(policy)) else route.real
    return None


def find(checkout: str, environ: Mapping[str, str]) -> str | None:
    """Return the checkout's environment, or else that of its only subfolder that has one, such as `backend`."""
    poetry = _poetry_store(environ)
    pipenv = environ.get("WORKON_HOME") or _usual(environ, "XDG_DATA_HOME", "~/.local/share") + "/virtualenvs"
    stores = _entries(poetry), _entries(pipenv)
    if not any(stores):
        return None

    def kept_for(folder: str) -> list[str]:
        return _named_after(folder, stores[0], "-py") or _named_after(folder + "/Pipfile", stores[1], "")

    if not (found := kept_for(checkout)):
        below = [kept for each in paths.listing(checkout) if (kept := kept_for(each.path)) and os.path.isdir(each)]
        found = below[0] if len(below) == 1 else []
    if len(found) > 1:  # one for each version of Python; `poetry env use` records its choice
        recorded = _settings(poetry + "/envs.toml")
        chosen = [f"{name}-py{_setting(recorded, name, 'minor')}" for name in recorded]
        found.sort(key=lambda venv: (os.path.basename(venv) in chosen, os.stat(venv + "/bin").st_mtime_ns))
    return found[-1] if found else None


def _usual(environ: Mapping[str, str], variable: str, default: str) -> str:
    return environ.get(variable) or os.path.expanduser(default)


def _poetry_store(environ: Mapping[str, str]) -> str:
    folder = environ.get("POETRY_CONFIG_DIR") or _usual(environ, "XDG_CONFIG_HOME", "~/.config") + "/pypoetry"
    settings = _settings(folder + "/config.toml")
    cache = environ.get("POETRY_CACHE_DIR") or _setting(settings, "cache-dir")
    cache = cache or _usual(environ, "XDG_CACHE_HOME", "~/.cache") + "/pypoetry"
    store = environ.get("POETRY_VIRTUALENVS_PATH") or _setting(settings, "virtualenvs", "path")
    return os.path.expanduser((store or "{cache-dir}/virtualenvs").replace("{cache-dir}", cache))


def _settings(file: str) -> dict[str, Any]:
    if not (text := paths.peek(file)):
        return {}
    import tomllib  # few operators have such a file, and every call comes this way

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}


def _setting(value: Any, *keys: str) -> str | None:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None


def _entries(store: str) -> list[os.DirEntry[str]]:
    store = os.path.expanduser(store)
    return paths.listing(store) if os.path.isabs(store) else []


def _named_after(path: str, entries: list[os.DirEntry[str]], suffix: str) -> list[str]:
    """Return the environments among a store's entries whose names hold the hash of this path, and then the suffix."""
    import base64

    mark = "-" + base64.urlsafe_b64encode(bytes.fromhex(paths.hashed(path))).decode()[:8] + suffix
    return [entry.path for entry in entries if mark in entry.name and os.path.isdir(entry.path + "/bin")]
