"""Read from a lock file where each package comes from."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from gaterunner.util import tables

Sources = set[tuple[str, str]]  # each package with a place. An empty place is the usual registry.
_SOURCE_KEYS = ("source", "git", "url", "vcs", "archive", "index", "path", "directory")
_PATH_KEYS = ("path", "directory", "editable", "virtual", "url", "registry")


def is_lock_file(path: str) -> bool:
    return os.path.basename(path) in _READERS


def moved(path: str, old: bytes, new: bytes) -> list[tuple[str, str]] | None:
    """Return the packages that now come from another place, each with that place. None if `new` cannot be read."""
    before, after = _sources(path, old) or set(), _sources(path, new)
    if after is None:
        return None
    packages, places = {package for package, _ in before}, {place for _, place in before}
    found = []
    for package, place in sorted(after - before):
        # A new package may come from where others do, or from a folder of the project itself.
        if place and (package in packages or (place not in places and ":" in place)):
            found.append((package, place))
    return found


def _sources(path: str, content: bytes) -> Sources | None:
    if not content:
        return set()
    try:
        return set(_READERS[os.path.basename(path)](content.decode("utf-8-sig").replace("\r\n", "\n")))
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
        return None


def _tarball_place(package: str, address: str) -> str:
    """Return the registry if the address is that of this very package there, and else the address less its commit."""
    registry, found, file = address.partition(f"/{package}/-/")
    return registry if found and ".." not in unquote(file) else address.partition("#")[0]


def _read_npm(source: str) -> Iterator[tuple[str, str]]:
    document = json.loads(source)
    pending = [*document.get("packages", {}).items(), *document.get("dependencies", {}).items()]
    while pending:
        path, entry = pending.pop()
        pending += [pair for pair in entry.get("dependencies", {}).items() if isinstance(pair[1], dict)]
        package = path.rpartition("node_modules/")[2]
        if "node_modules/" in path and entry.get("name", package) != package:
            yield package, f"npm:{entry['name']}"
        address = entry.get("resolved") or (entry["version"] if ":" in entry.get("version", "") else "")
        yield package, _tarball_place(entry.get("name", package), address)


def _read_yarn(source: str) -> Iterator[tuple[str, str]]:
    """One entry may serve several names, and a name may be an alias, as in "a-cjs@npm:a@^1", "a@^1"."""
    names: list[tuple[str, str]] = []  # each with the package that it is an alias of, if it is one
    for line in source.splitlines():
        if line[:1].strip() and not line.startswith("#"):
            names = re.findall(r'(?:^|,)[\s"]*(@?[^@\s",]+)@(?:npm:(@?[^@\s",]+)@)?', line)
            yield from ((name, f"npm:{real}") for name, real in names if real not in ("", name))
        elif address := re.match(r'\s+"?(?:resolved|resolution)"?:?\s+"?([^"]+)', line):
            for name, real in names:
                own = re.escape(real or name)
                usual = rf"{own}@(npm:[\w.+-]+|workspace:.*|patch:{own}@npm%3A[\w.%+-]+#(optional!|~)?builtin<.*)"
                yield name, "" if re.fullmatch(usual, address[1]) else _tarball_place(real or name, address[1])


def _read_pnpm(source: str) -> Iterator[tuple[str, str]]:
    package = wanted = ""  # the second is the dependency of a project that is being described
    for line in source.splitlines():
        if line.endswith(":"):
            wanted = line.strip(" ':")
        if heading := re.match(r"  '?/?(@?[^@\s':]+)", line):
            package = heading[1]
            yield package, ""
        elif address := re.search(r"""\b(?:tarball|repo)['"]?:\s+['"]?([^\s,}'"]+)""", line):
            yield package, _tarball_place(package, address[1])
        elif version := re.match(r"""\s+version:\s+['"]?(?:(link|file):|/?(@?[^@\s(:]+)@)?""", line):
            yield wanted, "a local path" if version[1] else f"npm:{version[2]}" if version[2] else ""


def _read_toml(source: str) -> Iterator[tuple[str, str]]:
    """uv, Poetry, PDM and Cargo all list their packages as tables, with addresses in various keys."""
    document = tables.parse_untrusted(source)
    for entry in [*document.get("package", ()), *document.get("packages", ())]:
        package, sources = str(entry["name"]), []
        for top, key, address in _strings(entry):
            if top in ("sdist", "wheels", "files") and "://" in address:  # each file has its own path on one host
                yield package, "/".join(address.split("/")[:3])
            elif top in _SOURCE_KEYS and ("://" in address or key in _PATH_KEYS):
                sources.append(re.split(r"[#?]", address)[0])
        # A package that leaves a private index for the public one has moved too.
        yield from ((package, place) for place in sources or ["the default source"])


def _strings(entry: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Yield each string in a table, after the key at the top under which it lies, and its own key."""
    pending = [(key, key, value) for key, value in entry.items()]
    while pending:
        top, key, value = pending.pop()
        if isinstance(value, dict):
            pending += [(top, *pair) for pair in value.items()]
        elif isinstance(value, list):
            pending += [(top, key, each) for each in value]
        elif isinstance(value, str):
            yield top, key, value


_READERS = {
    "package-lock.json": _read_npm,
    "npm-shrinkwrap.json": _read_npm,
    "yarn.lock": _read_yarn,
    "pnpm-lock.yaml": _read_pnpm,
    "uv.lock": _read_toml,
    "poetry.lock": _read_toml,
    "pdm.lock": _read_toml,
    "pylock.toml": _read_toml,
    "Cargo.lock": _read_toml,
}
