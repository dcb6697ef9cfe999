"""What a gate may read of the host: system folders and the operator's tools, less their secrets.

Tools are found in three ways, all described in policy/toolchains.toml: the folders on PATH with what their links lead
to, the toolchain or package that such a program is part of, and each known tool's store in the operator's home.

Nothing here follows what a caller or a gate can write, so nothing that they plant can show them more than that.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping

from gaterunner.util import paths, tables
from gaterunner.util.record import Record

from . import globs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LOCAL = "/usr/local"  # in a system folder, but the operator's own
_SECRET_WORDS = ("token", "password", "secret", "key", "@")  # in a settings file; the last is of a URL with a login


class Tools(Record):
    readable: tuple[str, ...]
    links: dict[str, str]  # on the way to a readable path, and not inside one
    secrets: tuple[str, ...]
    env: dict[str, str]
    path: tuple[str, ...]  # the operator's PATH
    stamps: dict[str, object]  # of all that was looked at
    copies: tuple[tuple[str, bytes], ...] = ()  # files for the run's own folder, by name, that a tool must write to
    venv: str | None = None  # that Poetry or pipenv keeps for the workspace

    def is_current(self) -> bool:
        for path, stamp in self.stamps.items():
            if stamp is None:  # most are absent, and os.access says so without the cost of an exception
                if os.access(path, os.F_OK, follow_symlinks=False):
                    return False
            elif paths.stamp(path) != stamp:
                return False
        return True


def search_path(environ: Mapping[str, str]) -> list[str]:
    """Return the operator's PATH. A relative entry would mean whichever folder a gate was in."""
    entries = environ.get("PATH", os.defpath).split(":")
    return list(dict.fromkeys(paths.absolute(entry, os.sep) for entry in entries if os.path.isabs(entry)))


def discover(workspace: str, untrusted: list[str], environ: Mapping[str, str], programs: list[str]) -> Tools:
    """Survey the host's tools. `programs` are the paths of interpreters that the operator has named."""
    survey = _Survey(workspace, untrusted)
    table = tables.load("toolchains")
    env: dict[str, str] = {}
    for tool in table["tool"]:
        env |= survey.add_tool(tool, environ)
    for folder in (path := tuple(search_path(environ))):
        survey.add_programs(folder)
    # gaterunner's own Python is the likeliest base of a workspace's .venv, whose word we cannot take.
    for program in [os.path.join(sys.base_prefix, "bin", "python3"), *programs]:
        survey.add_program(program)
    for folder in paths.ancestors(workspace):
        for name in table["version_files"]:
            if os.path.isfile(file := os.path.join(folder, name)) and not os.path.islink(file):
                survey.expose(file)
    readable = paths.outermost(survey.readable)
    links = {link: to for link, to in survey.links.items() if not paths.within_any(link, readable)}
    return Tools(
        readable=readable,
        links=links,
        secrets=tuple(survey.secrets),
        env=env,
        path=path,
        stamps=survey.stamps,
        copies=tuple(survey.copies),
    )


def _homes(tool: dict[str, Any], environ: Mapping[str, str]) -> list[str]:
    """Return where the tool's store may be, likeliest first."""
    if "variable" in tool and tool["variable"] in environ:
        spelled = [environ[tool["variable"]]]
    else:
        spelled = []
        for home in tool.get("homes", ()):
            first, slash, rest = home.partition("/")
            spelled.append(environ.get(first[1:], first) + slash + rest if first.startswith("$") else home)
    return list(filter(os.path.isabs, map(os.path.expanduser, spelled)))


def _has_login(content: bytes) -> bool:
    """Return whether a URL in this content has a user's name or a token."""
    return any(b"@" in after.partition(b"/")[0] for after in content.split(b"://")[1:])


class _Survey:
    def __init__(self, workspace: str, untrusted: list[str]) -> None:
        self.workspace, self.untrusted = workspace, untrusted
        self.table = tables.load("toolchains")
        self.private = [os.path.realpath(os.path.expanduser(path)) for path in ["~", *self.table["shared"]]]
        self.readable: list[str] = []
        self.links: dict[str, str] = {}
        self.secrets: list[str] = []
        self.stamps: dict[str, object] = {}
        self.copies: list[tuple[str, bytes]] = []
        self.folders: set[str] = set()
        for folder in tables.load("paths")["system"]:
            self.expose(folder)
        self.system = tuple(self.readable)

    def watch(self, path: str) -> None:
        if path not in self.stamps:
            self.stamps[path] = paths.stamp(path)

    def route(self, path: str) -> paths.Route | None:
        """Return the route to a path, if it exists, avoids the workspace, and holds no home or shared folder."""
        route = paths.Route(path)
        if paths.any_within(route.steps, self.workspace) or route.has_link_in(self.untrusted):
            return None
        if paths.any_within(self.private, route.real):
            return None
        if not paths.within_any(path, self.readable):
            self.watch(path)
        return route if route.exists else None

    def expose(self, path: str) -> str | None:
        if not (route := self.route(path)):
            return None
        if not paths.within_any(route.real, self.readable):
            self.watch(route.real)
            self.readable.append(route.real)
        self.links |= route.links
        return route.real

    def expose_prefix(self, path: str) -> None:
        if prefix := self.expose(path):
            files = [os.path.join(prefix, name) for name in self.table["credentials"]]
            for folder in set(map(os.path.dirname, files)):
                self.watch(folder)  # a login may save one between two calls
            self.secrets += [file for file in files if os.path.isfile(file) and not os.path.islink(file)]

    def add_tool(self, tool: dict[str, Any], environ: Mapping[str, str]) -> dict[str, str]:
        """Show the tool's store. Returns the variables by which the gate finds it."""
        if "used_by" in tool:
            self.watch(sign := os.path.join(self.workspace, tool["used_by"]))
            if not os.path.lexists(sign):
                return {}
        env = {name: environ[name] for name in tool.get("pass", ()) if name in environ}
        for home in _homes(tool, environ):
            if not os.path.isdir(home):
                self.watch(home)
                continue
            if "copy" in tool and not self.copy(os.path.join(home, tool["copy"])):
                break
            for pattern in tool.get("read", ()):
                if globs.is_glob(pattern):
                    self.watch(home)
                for path in globs.expand(pattern, home):
                    self.expose_prefix(path)
            for file in (os.path.join(home, name) for name in tool.get("settings", ())):
                self.watch(file)
                text = paths.peek(file).lower()
                if text and not any(word in text for word in _SECRET_WORDS):
                    self.expose(file)
            variables = tool.get("set") or {tool["variable"]: "{home}"}
            return env | {name: text.replace("{home}", home) for name, text in variables.items()}
        return env

    def copy(self, file: str) -> bool:
        """Give each run a copy of a store's index, unless it is absent or may hold a credential."""
        self.watch(file)
        content = os.fsencode(paths.peek(file)) if self.route(file) else b""
        if not content or _has_login(content):
            return False
        self.copies.append((os.path.basename(file), content))
        return True

    def add_programs(self, path: str) -> None:
        """Show a folder on PATH, and what its links lead to. A dangling link would let the next folder win."""
        if not (folder := self.expose(path)):
            return
        if paths.within_any(folder, self.system) and not paths.within(folder, _LOCAL):
            return  # the distribution's own links stay within its folders
        self.add_prefix(folder)
        self.watch(folder)
        for entry in paths.listing(folder):
            if entry.is_symlink() and "/" in os.readlink(entry.path):
                self.add_program(entry.path)

    def add_program(self, path: str) -> None:
        if (route := self.route(path)) and os.path.isfile(route.real) and os.access(route.real, os.X_OK):
            for step in [*route.links, route.real]:
                self.add_prefix(os.path.dirname(step))
            if not paths.within_any(route.real, self.readable):
                self.add_package(os.path.dirname(route.real))
            self.expose(path)

    def add_package(self, folder: str) -> None:
        """Show what a program that is no toolchain's would load: the package that it lies in, or libraries by it."""
        above, is_installed, _ = (folder + "/").partition("/node_modules/")
        if is_installed:  # its dependencies lie beside it
            self.expose_own(above + "/node_modules")
            return
        for package in [folder, *paths.ancestors(folder)][: self.table["package_depth"]]:
            if os.path.isfile(package + "/package.json") and self.is_apart(package):
                # It may be a checkout that `npm link` leads to, whose dot files hold history and secrets.
                for entry in paths.listing(package):
                    if not entry.name.startswith("."):
                        self.expose_own(entry.path)
                return
        self.add_libraries(folder)

    def add_libraries(self, prefix: str) -> None:
        if self.is_apart(prefix):
            for entry in paths.listing(prefix):
                # By hand, since a glob with two stars would have `gaterunner run` import re.
                if entry.name in self.table["libraries"] or ".so." in entry.name + ".":
                    self.expose_own(entry.path)

    def is_apart(self, folder: str) -> bool:
        """Return whether a folder can belong to one tool: it is not shared, and no caller or gate can write it."""
        holds_more = paths.any_within((*self.private, self.workspace), folder)
        return not holds_more and not paths.within_any(folder, self.untrusted)

    def expose_own(self, path: str) -> None:
        """Show a part of a package. A link there is not the operator's word on what else to show."""
        if not os.path.islink(path):
            self.expose(path)

    def add_prefix(self, folder: str) -> None:
        """If this folder of programs belongs to a toolchain, show all of that toolchain."""
        prefix = os.path.dirname(folder)
        if folder in self.folders or paths.within_any(folder, self.system):
            return
        self.folders.add(folder)
        if os.path.basename(folder) not in ("bin", "shims", "condabin") or paths.within(self.workspace, prefix):
            return
        markers = (globs.expand(marker, prefix) for marker in self.table["markers"])
        if any(os.path.exists(path) for found in markers for path in found):
            self.expose_prefix(prefix)
        else:
            self.add_libraries(prefix)
        if paths.within_any(prefix, self.untrusted):
            return
        for row in paths.peek(os.path.join(prefix, "pyvenv.cfg")).splitlines():
            key, _, home = map(str.strip, row.partition("="))
            if key == "home" and (base := self.expose(home)):
                self.add_prefix(base)
