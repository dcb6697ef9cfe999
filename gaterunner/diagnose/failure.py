"""The hints for a gate that failed, read from the ends of its output by the patterns in policy/hints.toml."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from gaterunner.errors import Refusal
from gaterunner.policy import environment
from gaterunner.result import Result
from gaterunner.util import paths, tables

from . import denials, imports, variables
from .denials import Denial
from .scene import Scene

_LONGEST_LINE = 600


def hints(output: str, result: Result, scene: Scene) -> list[str]:
    """The likeliest first."""
    access, table = scene.plan.access, tables.load("hints")
    if not os.path.isdir(access.workspace):
        return ["the workspace was deleted while the gate ran"]
    if result.signal == "SIGSYS":
        return ["the gate made a system call of another architecture, such as a 32-bit program's; none is allowed"]
    output = re.sub(table["continued"], ": ", re.sub(table["quoted_source"], "", output))
    lines = list(dict.fromkeys(line[-_LONGEST_LINE:] for line in reversed(output.splitlines())))

    found, sockets = _connections(lines, scene)
    rows = [row for row in scene.rows() if _fits(row, output) and not (found and row.get("is_general"))]
    found += [row["text"] for row in rows if not row.get("last_resort")]
    found += variables.dropped(lines, scene)
    for name in dict.fromkeys(re.findall(table["missing_program"], "\n".join(lines))):
        found += _missing_program(name, scene)
    refusals = [*imports.unseen(output, scene), *_refusals(lines, scene)]
    found += _one_for_each_remedy([denial for denial in refusals if denial.value not in sockets], scene)
    repository = scene.repository()
    if repository and not access.shows(repository) and re.search(table["beyond_workspace"], output):
        found.append(scene.only_a_part())
    found = found or variables.in_hidden_files(lines, scene)
    return found or [row["text"] for row in rows[:1]] or variables.read_by_the_source(output, scene)


def _fits(row: dict[str, str], output: str) -> bool:
    if "pattern" not in row or not re.search(row["pattern"], output):
        return False
    return "unless" not in row or not re.search(row["unless"], output)


def _connections(lines: list[str], scene: Scene) -> tuple[list[str], list[str]]:
    """The hints that name a refused destination, and those destinations."""
    if not re.search(tables.load("connections")["failure"], "\n".join(lines)):
        return [], []
    from . import connections  # it imports ipaddress, which most failures do without

    return connections.from_output(lines, scene.plan, scene.refused), connections.destinations(lines)


def _one_for_each_remedy(refusals: list[Denial], scene: Scene) -> list[str]:
    repository = scene.repository()
    by_remedy: dict[object, str] = {}
    for denial in denials.merged(refusals):
        in_repository = repository and denial.key == "read" and paths.within(denial.value, repository)
        hint = scene.only_a_part() if in_repository else str(denial)
        by_remedy.setdefault((denial.key, denial.value or hint), hint)
    return list(by_remedy.values())


def _refusals(lines: list[str], scene: Scene) -> Iterator[Denial]:
    """For each path that a line of the output says was refused or missing, the sandbox's part in that."""
    table = tables.load("hints")
    for kind, writing in (("write", True), ("denied", None), ("missing", False)):
        error = f"(?:{table['errors'][kind]})"
        for line in filter(re.compile(error).search, lines):
            if kind == "denied" and re.search(table["not_executable"], line):
                continue
            name = _named(line, error, kind, scene)
            if name and (denial := denials.of_name(name, writing, scene)):
                yield denial


def _named(line: str, error: str, kind: str, scene: Scene) -> str | None:
    """The path that a line complains of: absolute, or from the gate's folder."""
    table, cwd = tables.load("hints"), scene.plan.call.cwd
    forms = table["forms"]["refused"] + (table["forms"]["missing"] if kind == "missing" else [])
    matches = filter(None, (re.search(form.replace("{error}", error), line) for form in forms))
    name = next((match[1] for match in matches if not _is_plain_word(match, cwd)), None)
    if not name:
        return None
    if name.startswith("/"):
        # A URL's path is no file. The host is asked about a top-level name only.
        is_route = kind == "missing" and not re.search(table["of_a_file"], line) and re.fullmatch(table["route"], name)
        return name if not is_route and os.path.lexists("/" + name.split("/")[1]) else None
    if kind == "missing" and re.search(table["import"], line):  # which starts from the file that imports
        importer = _importer(line, scene) if name.startswith(".") else None
        return importer and os.path.relpath(os.path.join(os.path.dirname(importer), name), cwd)
    return name


def _is_plain_word(named: re.Match[str], cwd: str) -> bool:
    """perror prints a function's name just where others print a file's."""
    if "bare" not in named.groupdict() or re.fullmatch(tables.load("hints")["file_name"], named[1]):
        return False
    return not os.path.lexists(os.path.join(cwd, named[1]))


def _importer(line: str, scene: Scene) -> str | None:
    """The first file of the workspace that a line names."""
    for word in re.findall(r"[^\s:'\"(),]{1,300}", line):
        if path := denials.own_file(word, scene):
            return path
    return None


def _missing_program(name: str, scene: Scene) -> Iterator[str]:
    plan = scene.plan
    if denial := denials.through_a_link(f"{plan.access.workspace}/node_modules/.bin/{name}", scene):
        yield str(denial)
    try:
        environment.find_interpreter(name, plan.env["PATH"], plan.access)
    except Refusal as refusal:
        if "read = " in refusal.message:
            yield refusal.message.removeprefix("the interpreter ")
