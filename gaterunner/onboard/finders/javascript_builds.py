"""The builds that a JavaScript gate needs: its own package's, and those of the workspace members that it depends on."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

from gaterunner.onboard.project import Project
from gaterunner.util import tables

from . import npm
from .common import Use, lies_in, outermost, scripts_among, test_folder

_CODE = ("*.[jt]s", "*.[cm][jt]s", "*.[jt]sx")
_PLAIN_TSC = r"tsc( -b| --build)?"
_MOST_READ = 500  # test files of one package


def _table() -> dict[str, Any]:
    table: dict[str, Any] = tables.load("starters")["build"]["javascript"]
    return table


class Builds:
    """The packages of one workspace, and what each of them builds."""

    def __init__(self, workspace: Project, packages: list[Project]) -> None:
        self._top, self._packages = workspace, packages
        self._by_name = {_name(package): package for package in packages}

    def add_to(self, use: Use, runs_tests: bool) -> None:
        """Put the builds before the gate's other commands, each after those that it depends on."""
        package = use.project
        # A test script may build between two runners, and then only the later one's gate has that step.
        is_whole_script = use.tool in ("npm-test", "npm-check")
        own_steps = [step for step in _before_tests(package) if is_whole_script or f"{step} || exit" in use.prepare]
        top_steps = _before_tests(self._top) if runs_tests and package.folder else []
        # A command for every package needs its own tool, and builds too much. The order found here replaces it.
        builds_all = any(re.search(npm.EVERY_PACKAGE, step) and _is_build(step) for step in top_steps)
        top_steps = [step for step in top_steps if not re.search(npm.EVERY_PACKAGE, step)]

        needed = self._in_order(use, runs_tests)
        if _builds(package, own_steps):  # the test script builds the package, and at the top its members too
            needed = [other for other in needed if not lies_in(other.folder, package.folder)]
        needed = [other for other in needed if _products(other) or builds_all]
        if _builds(self._top, top_steps):
            needed = []
        elif any(not _build_steps(other) for other in needed if other.folder) and not top_steps:
            top_steps = [step for step in _build_steps(self._top) if not re.search(npm.EVERY_PACKAGE, step)]

        self._carry_out(use, [(self._top, top_steps), *((other, _build_steps(other)) for other in needed)], own_steps)

    def add_own_to(self, use: Use) -> None:
        """Put the package's own build before the gate's commands, with those that it depends on."""
        needed = [*self._in_order(use, runs_tests=False), use.project]
        self._carry_out(use, [(other, _build_steps(other)) for other in needed if _products(other)], [])

    def _carry_out(self, use: Use, plan: list[tuple[Project, list[str]]], own_steps: list[str]) -> None:
        """Write each package's steps into the gate's script. `own_steps` are those that it has already."""
        package = use.project
        plan = [(other, steps) for other, steps in plan if steps]
        made = [path for other, steps in [*plan, (package, own_steps)] for path in self._remade(other, steps)]
        use.products = [os.path.relpath(path, package.folder or ".") for path in outermost(made)]
        use.builds = bool(plan or _builds(package, own_steps))
        use.compiled = [other.folder for other, steps in plan if any(re.fullmatch(_PLAIN_TSC, step) for step in steps)]
        lines = [_removal(use.products)] if use.products else []
        for other, steps in plan:
            place = os.path.relpath(other.folder or ".", package.folder or ".")
            lines.append(_run_in(place, other, steps))
            named = ["package.json", *scripts_among(other, " ".join(steps).split())]
            use.judges += [os.path.join(place, file) for file in named if not file.startswith("src/")]
        if lines:
            use.prepare[:0] = [_table()["comment"], *lines]

    def _in_order(self, use: Use, runs_tests: bool) -> list[Project]:
        """Return the packages whose entry points the gate loads, each after its own dependencies."""
        ordered: list[Project] = []
        seen: set[str] = set()

        def visit(package: Project, is_loaded: bool) -> None:
            if package.folder not in seen:
                seen.add(package.folder)
                for name in npm.dependencies(package):
                    if name in self._by_name:
                        visit(self._by_name[name], is_loaded=True)
                if is_loaded:
                    ordered.append(package)

        # A tool at the top also takes in the members below it.
        covers_members = not use.targets
        tested = [each for each in self._packages if covers_members and lies_in(each.folder, use.project.folder)]
        tested = tested or [use.project]
        wanted = {name for package in tested for name in npm.dependencies(package)}
        for package in tested:
            visit(package, _name(package) in wanted or (runs_tests and _tests_load_build(package)))
        return ordered

    def _remade(self, package: Project, steps: list[str]) -> list[str]:
        """Return the ignored paths, from the workspace, that these commands are sure to make again."""
        found = [*(_products(package) if _is_whole_build(package, steps) else ()), *_tsc_outputs(package, steps)]
        return [package.from_workspace(path) for path in found if _is_ignored(package, path)]


def _name(package: Project) -> str:
    return str((package.section("package.json") or {}).get("name", f"./{package.folder}"))


def _is_build(command: str) -> bool:
    return bool(re.search(_table()["builders"], command)) and "--noEmit" not in command


def _is_whole_build(package: Project, steps: list[str]) -> bool:
    whole = _build_steps(package)
    return bool(whole) and set(whole) <= set(steps)


def _builds(package: Project, steps: list[str]) -> bool:
    return any(map(_is_build, steps)) or _is_whole_build(package, steps)


def _before_tests(package: Project) -> list[str]:
    """Return what prepares for the tests: the `pretest` script less its linters, and the builds in `test` itself."""
    pretest = [" ".join(command) for command in npm.commands(package, "pretest")]
    steps = [" ".join(command) for command in npm.commands(package, "test")[:-1]]
    checks = rf"^({npm.LINTERS}|echo)\b|--noEmit|\blint\b"
    prepares = {*(step for step in pretest if not re.search(checks, step)), *_build_steps(package)}
    return [step for step in steps if step in prepares or _is_build(step)]


def _build_steps(package: Project) -> list[str]:
    for name in _table()["scripts"]:
        steps = [" ".join(command) for command in npm.commands(package, name)]
        if name not in ("build", "compile"):  # the others also install hooks, test and publish
            steps = list(filter(_is_build, steps))
        if steps:
            return steps
    return []


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _is_ignored(package: Project, path: str) -> bool:
    """Whether git ignores this file, or this folder and all that it holds now."""
    if package.has(path) or path in package.folders or not re.fullmatch(r"\w[\w.@/-]*", path):
        return False
    return package.ignores(path) or package.ignores(f"{path}/index.js")


def _products(package: Project) -> list[str]:
    """Return the package's entry points that are built. One in a folder that is built whole is named by the folder."""
    manifest = package.section("package.json") or {}
    entries = [entry for key in _table()["entries"] for entry in _strings(manifest.get(key))] or ["index.js"]
    found = _tsc_outputs(package, _build_steps(package))
    for entry in map(os.path.normpath, entries):
        top, _, below = entry.partition("/")
        if (top in _table()["folders"] and not package.has(top)) or (below and _is_ignored(package, top)):
            found.append(top)
        elif "." in os.path.basename(entry) and _is_ignored(package, entry):
            found.append(entry)
    return outermost(found)


def _tsc_outputs(package: Project, steps: list[str]) -> list[str]:
    found = []
    for step in steps:
        if re.match(r"(npx )?tsc\b", step) and "--noEmit" not in step:
            named = re.search(r"\s(?:-p|--project|-b|--build)[ =](\S+\.json)", step)
            settings = package.read(named[1]) if named and "/" not in named[1].removeprefix("./") else ""
            settings = settings if named else package.read("tsconfig.json")
            folder = re.search(r"--outDir[ =]([\w./-]+)", step) or re.search(
                r'(?m)^[^/]*?"outDir"\s*:\s*"(.+?)"', settings
            )
            if folder and os.path.normpath(folder[1]) != ".":
                found.append(os.path.normpath(folder[1]))
    return found


def _tests_load_build(package: Project) -> bool:
    """Whether the test script, its settings or a test names a build product, or a test imports the package itself."""
    products = _products(package)
    if not products:
        return False
    tests = [file for file in package.named(*_CODE) if test_folder(file) or re.search(r"test|spec", file)]
    names = "|".join(re.escape(os.path.splitext(path)[0]) for path in products)
    script = " ".join(word for command in npm.commands(package, "test") for word in command)
    if re.search(rf"[\s\"'/]({names})(/|$|\s)", script):
        return True
    for file in [file for file in tests if "config" not in file][:_MOST_READ]:
        source = package.read(file)
        if re.search(rf"""["'`]([./]*|\$\{{.*\}}/)({names})[/"'`.]""", source):
            return True
        for name in re.findall(tables.load("starters")["references"]["imports"], source):
            is_top = name.startswith(".") and os.path.normpath(os.path.join(os.path.dirname(file), name)) == "."
            if is_top or lies_in(name, _name(package)):
                return True
    return False


def _removal(products: list[str]) -> str:
    # With its .tsbuildinfo still there, tsc would not write the files again.
    places = dict.fromkeys(os.path.dirname(path) or "." for path in products)
    records = [f"{shlex.quote(place)}/*.tsbuildinfo" for place in places]
    return f"rm -rf {shlex.join(products)} {' '.join(records)}"


def _run_in(place: str, package: Project, steps: list[str]) -> str:
    commands = " && ".join(steps)
    if npm.has_no_node_modules(package):
        commands = f"yarn exec {shlex.quote(commands)}"
    if place != ".":
        commands = f"pushd {shlex.quote(place)} > /dev/null && {npm.search_path(package)} && {commands}"
    return f"({commands}) || exit"
