"""A starter policy and gates for the tools that a project uses. The project's files are read, never run."""

from __future__ import annotations

import configparser
import json
import os
import re
import textwrap
import tomllib
from typing import Any

from gaterunner.policy import globs
from gaterunner.util import paths, tables
from gaterunner.util.record import Record

_HEADER = """\
# What agents may run here. `gaterunner check` runs these gates, `gaterunner falsify` shows that each
# can fail, and `gaterunner trust` pins this file and the judges.
version = 1
mode = "{mode}"{about_mode}
roots = []  # named gates only

# The files that decide verdicts. Once they are pinned, no gate runs while one differs.
judges = [
{judges}
]
"""
_SCRIPT = """\
#!/usr/bin/env bash
cd "$(dirname "$0")/{up}" || exit  # a caller chooses the folder that a gate starts in
{script}
"""
_EXAMPLE = """
# [gates.tests]
# script = "gates/tests.sh"
"""
_NO_FAULT = """
# Describe a broken workspace that this gate must reject:
# [[gates.{name}.faults]]
# name = "broken"
# write = {{ "path/to/source" = "content that is wrong" }}
"""
_MYPY = [("mypy.ini", "mypy"), (".mypy.ini", "mypy"), ("pyproject.toml", "tool.mypy"), ("setup.cfg", "mypy")]
_PYTEST = [
    ("pytest.toml", "pytest"),
    (".pytest.toml", "pytest"),
    ("pytest.ini", "pytest"),
    (".pytest.ini", "pytest"),
    ("pyproject.toml", "tool.pytest.ini_options"),
    ("pyproject.toml", "tool.pytest"),
    ("tox.ini", "pytest"),
    ("setup.cfg", "tool:pytest"),
]


class Starter(Record):
    policy: str
    scripts: dict[str, str]  # by path from the workspace
    programs: dict[str, str]  # what each gate needs installed


def propose(workspace: str, mode: str) -> Starter:
    scripts, programs, sections, judges = {}, {}, [], ["gates/**"]
    up = os.path.relpath(workspace, os.path.realpath(os.path.join(workspace, "gates")))
    for row in tables.load("starters")["tools"]:
        if not _shows(row["signs"], workspace):
            continue
        name = f"{row['tool']}-{row['gate']}" if row["gate"] in programs else row["gate"]
        programs[name] = row["program"]
        scripts[f"gates/{name}.sh"] = _SCRIPT.format(up=up, script=row["script"])
        sections.append(_gate(name, row, workspace))
        tests = [pattern for pattern in row.get("tests", ()) if _matches(pattern, workspace)]
        judges += tests + row["judges"]
    listing = textwrap.wrap(" ".join(f"{_toml(judge)}," for judge in dict.fromkeys(judges)), 96, break_on_hyphens=False)
    header = _HEADER.format(
        mode=mode,
        about_mode="  # a gate may write to the workspace, and its writes are dropped" * (mode == "scratch"),
        judges=textwrap.indent("\n".join(listing), "    "),
    )
    return Starter(header + ("".join(sections) or _EXAMPLE), scripts, programs)


def _matches(pattern: str, workspace: str) -> list[str]:
    return list(filter(os.path.exists, globs.expand(pattern, workspace)))


def _shows(signs: dict[str, str], workspace: str) -> bool:
    return any(
        re.search(sign, paths.peek(file), re.MULTILINE)
        for pattern, sign in signs.items()
        for file in _matches(pattern, workspace)
    )


def _gate(name: str, row: dict[str, Any], workspace: str) -> str:
    checked = _setting(workspace, _MYPY, "files", "packages", "modules")
    sources = _folder(workspace, [*checked, *(f"src/{package}" for package in checked), "src"])
    # mypy wants a target, but one that is given overrides those in its settings.
    argv = [sources] * (not checked) if row["tool"] == "mypy" else row.get("argv")
    fields = {"script": f"gates/{name}.sh", "description": row["description"]}
    table = f"\n[gates.{name}]\n" + _pairs(fields | {"argv": argv, "allow_args": row.get("allow_args")})
    fault = row.get("fault")
    unseen = row["tool"] == "mypy" and checked and not _folder(workspace, [*checked, f"src/{checked[0]}"], "")
    if not fault or unseen or ("signs" in fault and not _shows(fault["signs"], workspace)):
        return table + _NO_FAULT.format(name=name)
    tests = _folder(workspace, [*_setting(workspace, _PYTEST, "testpaths"), "tests", "test"])
    shapes = [shape for shape in _setting(workspace, _PYTEST, "python_files") if re.fullmatch(r"\w*\*\w*\.py", shape)]
    test_file = [*shapes, "test_*.py"][0].replace("*", "gaterunner_fault")
    path = os.path.normpath(fault["path"].format(test=f"{tests}/{test_file}", sources=sources))
    fields = {"name": fault["name"], "write": {path: fault["content"]}, "expect": fault["expect"]}
    return f"{table}\n[[gates.{name}.faults]]\n{_pairs(fields)}"


def _folder(workspace: str, names: list[str], otherwise: str = ".") -> str:
    """The first of these that is plainly a folder in the workspace."""
    plain = [name for name in names if re.fullmatch(r"(?![-/]|.*\.\.)[\w./-]+", name)]
    return next((name for name in plain if os.path.isdir(os.path.join(workspace, name))), otherwise)


def _setting(workspace: str, places: list[tuple[str, str]], *keys: str) -> list[str]:
    """A tool's list of paths, from the first of its settings files that has one."""
    for file, section in places:
        table = _section(paths.peek(os.path.join(workspace, file)), file, section)
        for value in filter(None, map(table.get, keys)):
            return list(map(str, value)) if isinstance(value, list) else re.findall(r"[^\s,]+", str(value))
    return []


def _section(source: str, file: str, section: str) -> dict[str, Any]:
    try:
        if file.endswith(".toml"):
            table = tomllib.loads(source.removeprefix("\ufeff"))
            for name in section.split("."):
                table = table[name]
            return dict(table)
        parser = configparser.RawConfigParser(strict=False)
        parser.read_string(source)
        return dict(parser[section])
    except (ValueError, KeyError, TypeError, RecursionError, configparser.Error):
        return {}  # absent, or for the tool itself to complain of


def _pairs(fields: dict[str, Any]) -> str:
    return "".join(f"{key} = {_toml(value)}\n" for key, value in fields.items() if value)


def _toml(value: str | list[str] | dict[str, str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    return f"'{value}'" if "\\" in value and re.fullmatch("[^'\n]+", value) else json.dumps(value, ensure_ascii=False)
