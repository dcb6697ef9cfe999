"""How a script of package.json calls a tool, taken apart so that a gate can call it in the same way."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gaterunner.onboard.project import Project
from gaterunner.util import tables

from . import npm
from .common import Use, row, scripts_among, test_folder, unquoted

CODE = r".*\.[cm]?[jt]sx?"
MARKED = r"(.*[.-])?(test|spec)s?\.[cm]?[jt]sx?|.*_test\.[cm]?[jt]s|test-.*\.[cm]?js"


@dataclass
class Call:
    """One command of a script, taken apart. Each part is a list of shell words."""

    start: list[str]  # variables, wrappers and the program
    options: list[str]
    targets: list[str]


def call_in(tool: str, command: list[str], package: Project) -> Call | None:
    """Take a command apart, if it runs this tool."""
    facts = row(tool)
    if "|" in command:  # into a program that prettifies the output
        command = command[: command.index("|")]
    place = next((place for place, word in enumerate(command) if re.fullmatch(facts["command"], word)), None)
    if place is None or {"||", "&"} & set(command) or (tool == "node" and not _runs_node_tests(command, package)):
        return None
    start, rest = command[: place + 1], command[place + 1 :]
    if {"c8", "nyc", "npx", "cross-env", *npm.MANAGERS} & set(start):  # none is needed to run the tool
        start = [word for word in start[:-1] if re.match(r"\w+=", word)] + start[-1:]
    while rest and rest[0] in facts.get("subcommands", ()):
        rest.pop(0)
    call = Call(start, [], [])
    while rest:
        word = rest.pop(0)
        if not word.startswith("-"):
            call.targets.append(word)
            continue
        option = [word]
        if rest and "=" not in word and not rest[0].startswith("-"):
            path = os.path.normpath(unquoted(rest[0]))
            is_target = "*" in path or path in package.folders or path == "." or is_test(path)
            is_target = is_target or (tool == "tsc" and package.has(path))
            if word in facts["valued"] or not is_target:
                option.append(rest.pop(0))
        if not re.fullmatch(facts["dropped"], word.partition("=")[0]):
            call.options += option
    return call


def _runs_node_tests(command: list[str], package: Project) -> bool:
    """Whether node is asked for its test runner, or is given one file of tests, which that runner can run as well."""
    if "--test" in command:
        return True
    file = os.path.normpath(unquoted(command[-1]))
    if not (package.has(file) and is_test(file)):
        return False
    source = package.read(file)
    if re.search(r"""\brun\b.*["']node:test["']""", source):  # it is a runner of the project's own
        return False
    # It may only import the files that have the tests.
    names = re.findall(tables.load("starters")["references"]["imports"], source)
    imported = [os.path.normpath(os.path.join(os.path.dirname(file), name)) for name in names]
    return any("node:test" in package.read(each) for each in [file, *filter(package.has, imported)])


def use_of(tool: str, package: Project, call: Call | None) -> Use:
    call = call or Call([row(tool)["program"]], [], [])
    start = ["env", *call.start] if "=" in call.start[0] else call.start
    use = Use(tool, package, fill={"start": " ".join(start), "options": " ".join(call.options)}, targets=call.targets)
    use.judges = scripts_among(package, call.start + call.options)
    if tool == "node":
        has_loader = re.search(row(tool)["loaders"], " ".join(call.start + call.options))
        use.fill["reads_typescript"] = "true" if has_loader else row(tool)["reads_typescript"]
    if call.start[-1].isidentifier() or call.start[-1] == "react-scripts":
        use.program = call.start[-1]
    return use


def calls_of(tool: str, package: Project, *scripts: str) -> Iterator[Call]:
    calls = (call_in(tool, command, package) for script in scripts for command in npm.commands(package, script))
    return filter(None, calls)


def first_call(tool: str, package: Project, *scripts: str) -> Call | None:
    return next(calls_of(tool, package, *scripts), None)


def distinct(calls: Iterable[Call | None]) -> list[Call]:
    found: list[Call] = []
    for call in calls:
        if call and call not in found:
            found.append(call)
    return found


def scripts_named(package: Project, expression: str) -> list[str]:
    return [name for name in npm.scripts(package) if re.search(expression, name)]


def depends_on(package: Project, name: str) -> bool:
    return any(name in (package.section("package.json", key) or {}) for key in ("dependencies", "devDependencies"))


def is_test(file: str) -> bool:
    return bool(re.fullmatch(MARKED, os.path.basename(file)) or (test_folder(file) and re.fullmatch(CODE, file)))


def is_linter(command: list[str]) -> bool:
    return bool(re.match(rf"(\w+=\S* )*(({npm.LINTERS})( |$)|tsc .*--noEmit)", " ".join(command)))
