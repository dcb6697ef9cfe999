"""Read from a lock file where each package comes from."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from typing import Any

from gaterunner.util import tables

Sources = set[tuple[str, str]]  # each package with a place. An empty place is the usual registry.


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
    return registry if found and ".." not in file else address.partition("#")[0]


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
    package = ""
    for line in source.splitlines():
        if heading := re.match(r'"?(@?[^@\s"#]+)@', line):
            package = heading[1]
        elif address := re.match(r'\s+"?(?:resolved|resolution)"?:?\s+"?([^"]+)', line):
            is_usual = re.fullmatch(rf"{re.escape(package)}@(npm:[\w.+-]+|workspace:.*|patch:.*builtin.*)", address[1])
            yield package, "" if is_usual else _tarball_place(package, address[1])


def _read_pnpm(source: str) -> Iterator[tuple[str, str]]:
    package = ""
    for line in source.splitlines():
        if heading := re.match(r"  '?/?(@?[^@\s':]+)", line):
            package = heading[1]
            yield package, ""
        elif address := re.search(r"""\b(?:tarball|repo)['"]?:\s+['"]?([^\s,}'"]+)""", line):
            yield package, _tarball_place(package, address[1])


def _read_toml(source: str) -> Iterator[tuple[str, str]]:
    """uv, Poetry, PDM and Cargo all list their packages as tables, with addresses in various keys."""
    document = tables.parse_untrusted(source)
    for entry in [*document.get("package", ()), *document.get("packages", ())]:
        package = str(entry["name"])
        yield package, ""
        for key, address in _addresses(entry):
            if key in ("sdist", "wheels", "files"):  # each file has a path of its own on the same host
                yield package, "/".join(address.split("/")[:3])
            elif key in ("source", "git", "url", "vcs", "archive", "index"):
                yield package, re.split(r"[#?]", address)[0]


def _addresses(entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each URL in a table, with the key at the top under which it lies."""
    pending = list(entry.items())
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict | list):
            pending += [(key, each) for each in (value.values() if isinstance(value, dict) else value)]
        elif isinstance(value, str) and "://" in value:
            yield key, value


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
