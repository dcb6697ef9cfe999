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
    """Return the environment's path, or None if neither tool has made one."""
    poetry = _poetry_store(environ)
    pipenv = environ.get("WORKON_HOME") or _usual(environ, "XDG_DATA_HOME", "~/.local/share") + "/virtualenvs"
    found = _named_after(checkout, poetry, "-py") or _named_after(checkout + "/Pipfile", pipenv, "")
    if len(found) > 1:  # one for each version of Python; `poetry env use` records its choice
        chosen = [f"{name}-py{env['minor']}" for name, env in _settings(poetry + "/envs.toml").items()]
        found.sort(key=lambda venv: (os.path.basename(venv) in chosen, os.stat(venv + "/bin").st_mtime_ns))
    return found[-1] if found else None


def _usual(environ: Mapping[str, str], variable: str, default: str) -> str:
    return environ.get(variable) or os.path.expanduser(default)


def _poetry_store(environ: Mapping[str, str]) -> str:
    folder = environ.get("POETRY_CONFIG_DIR") or _usual(environ, "XDG_CONFIG_HOME", "~/.config") + "/pypoetry"
    settings = _settings(folder + "/config.toml")
    cache = environ.get("POETRY_CACHE_DIR") or settings.get("cache-dir")
    cache = cache or _usual(environ, "XDG_CACHE_HOME", "~/.cache") + "/pypoetry"
    store = environ.get("POETRY_VIRTUALENVS_PATH") or settings.get("virtualenvs", {}).get("path")
    return os.path.expanduser(str(store or "{cache-dir}/virtualenvs").replace("{cache-dir}", cache))


def _settings(file: str) -> dict[str, Any]:
    if not (text := paths.peek(file)):
        return {}
    import tomllib  # few operators have such a file, and every call comes this way

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}


def _named_after(path: str, store: str, suffix: str) -> list[str]:
    """Return the environments in a store whose names hold the hash of this path, and then the suffix."""
    store = os.path.expanduser(store)
    if not (os.path.isabs(store) and (entries := paths.listing(store))):
        return []
    import base64

    mark = "-" + base64.urlsafe_b64encode(bytes.fromhex(paths.hashed(path))).decode()[:8] + suffix
    return [entry.path for entry in entries if mark in entry.name and os.path.isdir(entry.path + "/bin")]
