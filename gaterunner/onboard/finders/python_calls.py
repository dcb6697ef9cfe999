"""How a project itself calls a Python checker: in its Makefile, tox, nox, task runner, scripts or CI.

A project that lints only `src` may have old examples that fail, so a gate must be given the same paths and options.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from gaterunner.onboard.project import Project
from gaterunner.util import tables

from .common import row, shell_commands, unquoted
from .makefiles import Makefile

_ASSIGNMENT = re.compile(r"""^\s*(?:export +)?(\w+) *:?= *(["'\[(]?[\w./*"', -]*[\])]?)\s*$""", re.MULTILINE)


@dataclass
class Call:
    """Each part is a list of shell words."""

    options: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    fixes: bool = False


def find(tool: str, project: Project) -> Call:
    """Return the first call that names paths. Failing that, return the first with options, or else an empty one.

    A call that fixes comes after those that check, since it often takes only the rules that can be fixed.
    """
    calls = [call for call in every(tool, project) if call.targets or call.options]
    return min(calls, key=lambda call: (call.fixes, not call.targets), default=Call())


def every(tool: str, project: Project) -> Iterator[Call]:
    """Yield the project's calls of a tool, less those that only inform."""
    facts = row(tool)
    start = re.compile(rf"(?:^|[\s/}})]){facts['called_as']}(?=\s|$)")
    for line in _lines(project):
        found = start.search(line)
        if found and not re.search(r"\b(install|add|echo|cd|deps|name)\b", line[: found.start()]):
            words = next(iter(shell_commands(line[found.end() :])), [])
            only_informs = "--exit-zero" in words or words[-2:] == ["||", "true"]
            if not only_informs and ("checking" not in facts or set(facts["checking"]) & set(words)):
                yield _taken_apart(tool, words, project)


def django_commands(name: str, project: Project) -> Iterator[list[str]]:
    """Yield the arguments of each call of one of Django's commands."""
    for line in _lines(project):
        if found := re.search(
            rf"(?:\bmanage\.py|\bdjango-admin|(?:-m|--module) +(?:django|manage)) +{name}(?=\s|$)", line
        ):
            yield next(iter(shell_commands(line[found.end() :])), [])


def _lines(project: Project) -> Iterator[str]:
    """Yield the lines of each file that may hold commands. A list of words, as nox takes them, becomes a command."""
    makefile = Makefile(project)
    sources = [makefile.expanded(makefile.source)]
    sources += map(project.read, project.at(*tables.load("starters")["command_files"]))
    for source in sources:
        values = dict(_ASSIGNMENT.findall(source))
        joined = re.sub(r"""(?<=["']),\s*\n\s*(?=["'*])(?!\S* )""", ", ", source.replace("\\\n", " "))
        for line in joined.splitlines():
            text = re.sub(r"(^|\s)#.*", "", line)
            text = re.sub(r"""["'], *(?=["'][^-"' ]+ )""", " ; ", text)  # between two commands of a list
            text = re.sub(r"\{(?:posargs|args):?([^{}]*)\}", r"\1", text)
            text = re.sub(r"\{(toxinidir|tox_root)\}", ".", text)
            text = re.sub(r"\$\{?(\w+)\}?|\{\{ ?(\w+) ?\}\}|(?<= )\*(\w+)", lambda name: _value(name, values), text)  # noqa: B023
            yield re.sub(r"""["'][,)\]}]+|["'\[]|^\s*[@-]|(?<=run)\(|[)\]]+,?$""", " ", text)


def _value(variable: re.Match[str], values: dict[str, str]) -> str:
    return values.get(variable[1] or variable[2] or variable[3], variable[0])


def _taken_apart(tool: str, words: list[str], project: Project) -> Call:
    facts, call = row(tool), Call(fixes="--fix" in words)
    while words and (word := words.pop(0))[0] not in "|><":
        if not word.startswith("-"):
            call.targets += _as_target(word, project)
            continue
        option = [word]
        has_more = words and "=" not in word and not words[0].startswith(("-", "|", ">"))
        if has_more and any(re.fullmatch(name, word) for name in facts["valued"]):
            option.append(words.pop(0))
        name, text = word.partition("=")[0], " ".join(option)
        # A bare word that is no path is probably the value of an option that the row does not know.
        is_unclear = (
            has_more and len(option) == 1 and re.fullmatch(r"[\w,]+", words[0]) and not _as_target(words[0], project)
        )
        if name in facts.get("naming_targets", ()):
            call.targets += map(shlex.quote, option)
        elif not (is_unclear or re.fullmatch(facts["dropped"], name) or re.search(r"[${}]", text)):
            call.options += map(shlex.quote, option)
    return call


def _as_target(word: str, project: Project) -> list[str]:
    """Return the word for the shell, if it names any of the project's files."""
    path = os.path.normpath(unquoted(word) or ".")
    if path == "." or path in project.folders or project.has(path):
        return [shlex.quote(path)]
    return [path] if re.fullmatch(r"[\w./*-]+", path) and project.at(path) else []
