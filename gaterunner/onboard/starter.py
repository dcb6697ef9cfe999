"""A starter policy and gates for the tools that a project uses.

The finders say which tools are used, and where. policy/starters.toml says what each tool's gate is. This puts the
two together, as the data of a policy and the text of its scripts.
"""

from __future__ import annotations

import glob
import os
import re
import shlex
import shutil
from dataclasses import dataclass, field
from typing import Any

from gaterunner.policy import managed_venv
from gaterunner.util import tables
from gaterunner.util.text import listed

from . import judges, large_folders, unseen_pythons, unused
from .finders import compiled, generic, javascript, python
from .finders.common import FAULT, Use, row
from .project import Project

_ORDER = ("lint", "types", "format-check", "migrations-check", "tests", "check")  # then the manual ones
_SLOW_TIMEOUT_S = 600  # the most that needs no trust
_SLOW_GATES = ("tests", "check", "coverage", "snapshots")  # an application's suite often takes minutes
_MOST_READ = 2000  # source files


@dataclass
class Starter:
    judges: list[str] = field(default_factory=lambda: ["gates/**"])
    private: list[str] = field(default_factory=lambda: ["loopback"])
    tests: list[str] = field(default_factory=list)
    borrow: list[str] = field(default_factory=list)
    read: list[str] = field(default_factory=list)
    gates: dict[str, dict[str, Any]] = field(default_factory=dict)  # each as its table in the policy
    uses: dict[str, Use] = field(default_factory=dict)  # what each gate was made from
    scripts: dict[str, str] = field(default_factory=dict)  # by path from the workspace
    absent: dict[str, str] = field(default_factory=dict)  # for a gate, the program that it needs and that is not there
    notes: list[str] = field(default_factory=list)


def propose(workspace: Project) -> Starter:
    uses = [*python.find(workspace), *javascript.find(workspace), *compiled.find(workspace)]
    uses += generic.find(workspace, {row(use.tool)["gate"] for use in uses})
    if uses:
        uses.append(Use("files", workspace))
    starter = Starter()
    for use in sorted(uses, key=_rank):
        _add(starter, use, _name(use, uses, starter), workspace)
    starter.judges, starter.tests = _without_repeats(starter.judges), _without_repeats(starter.tests)
    if uses and not any(row(use.tool)["gate"] in ("tests", "check") for use in uses):
        starter.notes.append("no gate runs any tests, so `vet` would accept a change that breaks them; add one")
    sources = map(workspace.read, workspace.named("*.py")[:_MOST_READ])
    if any(re.search(tables.load("starters")["needs_shm"], source) for source in sources):
        starter.private.append("shm")
    built = [use.project.from_workspace(path) for use in uses for path in (*use.outputs, *use.products)]
    starter.borrow = large_folders.find(workspace, built)
    starter.read = unseen_pythons.find(workspace)
    if starter.read:
        starter.notes.append(
            f"the project's environment was made from {listed(starter.read)}, which is not on your PATH, "
            "so the policy lets gates read it; no gate runs until `gaterunner trust` has approved that"
        )
    return starter


def _rank(use: Use) -> int:
    gate = row(use.tool)["gate"]
    return _ORDER.index(gate) if gate in _ORDER else len(_ORDER)


def _name(use: Use, uses: list[Use], starter: Starter) -> str:
    """Choose a gate's name. Where two would share one, the folder is put after it, or else the tool before it."""
    name = row(use.tool)["gate"]
    rivals = {other.project.folder for other in uses if row(other.tool)["gate"] == name}
    if use.project.folder and len(rivals) > 1:
        name += "-" + re.sub(r"\W+", "-", os.path.basename(use.project.folder))[:60]
    if name not in starter.gates:
        return str(name)
    longer = f"{use.tool.partition('-')[0]}-{name}"
    numbered = (f"{longer}-{number}" for number in range(2, len(uses) + 2))
    return next(each for each in (longer, *numbered) if each not in starter.gates)


def _add(starter: Starter, use: Use, name: str, workspace: Project) -> None:
    facts, project = row(use.tool), use.project

    def placed(patterns: list[str]) -> list[str]:
        return [os.path.normpath(os.path.join(glob.escape(project.folder), pattern)) for pattern in patterns]

    if not facts.get("manual"):  # a fixer gives no verdict, so its settings decide none
        starter.judges += judges.of(use, workspace)
    starter.tests += placed([*use.tests, *facts.get("tests", ())])
    if not project.shows(facts.get("overridden", {})):
        starter.tests += placed(facts.get("collects", []))
    starter.notes += [f"gate {name} {note}" for note in use.notes]
    starter.uses[name] = use
    starter.scripts[f"gates/{name}.sh"] = script(use, facts["script"])

    description = _filled(facts["description"], use)
    if use.is_covered:
        description += ". It is manual, since another gate checks the same"
    if "dash_s" in facts and facts["allow_args"] and not facts.get("manual"):
        description += ". With -s, it shows what they print"
    gate = {
        "script": f"gates/{name}.sh",
        "description": f"In {project.folder}: {description}" if project.folder else description,
        "allow_args": allowed(use.tool),
        "report": facts.get("report"),
        "cache": facts.get("cache"),
        "outputs": [project.from_workspace(folder) for folder in use.outputs],
        "keep": placed([*facts.get("keep", ()), *use.keep]),
        "manual": facts.get("manual") or use.is_covered,
        "timeout_s": facts.get("timeout_s")
        or (_SLOW_TIMEOUT_S if use.builds or facts["gate"] in _SLOW_GATES else None),
    }
    if use.fault and facts.get("fault"):
        write = {project.from_workspace(use.fault): _filled(facts["fault"]["content"], use)}
        expect = facts["fault"].get("expect", FAULT)
        if FAULT not in use.fault + facts["fault"]["content"]:  # it replaces a file that the settings name
            expect = re.escape(os.path.basename(use.fault))
        gate["faults"] = [{"name": facts["fault"]["name"], "write": write, "expect": expect}]

    if program := _absent_program(use):
        starter.absent[name] = program
        note = f"gate {name} needs {program}, which is not installed"
        # A check that can only fail would turn down every change. Without its tests, though, nothing would be checked.
        if facts["gate"] != "tests" and not gate["manual"]:
            gate["manual"] = True
            note += ", so it is manual and `check` leaves it out; once it is, remove its `manual = true`"
        starter.notes.append(note)
    elif not gate["manual"] and unused.is_unused(use, workspace):
        gate["manual"] = True
        starter.notes.append(
            f"gate {name} is manual, since the project's scripts and CI never run {facts['program']}; "
            "if it passes, remove its `manual = true`"
        )
    starter.gates[name] = {key: value for key, value in gate.items() if value}


def allowed(tool: str) -> list[str]:
    """Return the regular expressions for the arguments that a caller may give to this tool's gate."""
    facts, named = row(tool), tables.load("starters")["arguments"]
    patterns = [named.get(pattern, pattern) for pattern in facts.get("allow_args", ())]
    return [*patterns, "-s"] if patterns and "dash_s" in facts else patterns


def _absent_program(use: Use) -> str | None:
    program = use.program or row(use.tool).get("program")
    if not program or not re.fullmatch(r"[\w.+-]+", program):
        return None
    own = [use.project.absolute(folder) for folder in tables.load("starters")["program_folders"]]
    shared = [os.path.join(use.project.workspace, folder) for folder in (".venv/bin", "node_modules/.bin")]
    if venv := managed_venv.find(use.project.workspace, os.environ):
        shared.append(f"{venv}/bin")
    search = [*own, *shared, *os.environ.get("PATH", "").split(":")]
    # A gate imports these from its environment, so a copy that is elsewhere on PATH is of no use to it.
    if row(use.tool).get("is_imported") and (python := shutil.which("python3", path=":".join(search))):
        folder = os.path.dirname(python)
        if os.path.exists(os.path.join(folder, "../pyvenv.cfg")):
            search = [folder]
    return None if shutil.which(program, path=":".join(search)) else str(program)


def _filled(template: str, use: Use) -> str:
    """Replace each %{name} in a template. One that has no value is removed, with the space before it."""

    def value(match: re.Match[str]) -> str:
        text = use.fill.get(match[2], "")
        return match[1] + text if text else ""

    return re.sub(r"( ?)%\{(\w+)\}", value, template)


def script(use: Use, template: str) -> str:
    """Return a gate's whole script, which ends with this template from its row."""
    facts, project, parts = row(use.tool), use.project, tables.load("starters")["script"]
    up = os.path.relpath(project.workspace, os.path.realpath(os.path.join(project.workspace, "gates")))
    lines = [parts["start"].replace("%{up}", up)]
    if project.folder:
        lines.append(f"cd {shlex.quote(project.folder)} || exit")
        if facts.get("allow_args") and project.folder.partition("/")[0] not in project.folders:
            lines.append(parts["from_workspace"].replace("%{folder}", shlex.quote(project.folder + "/")))
    lines += use.prepare
    if "dash_s" in facts and facts["allow_args"]:
        lines.append(parts["dash_s"].replace("%{instead}", facts["dash_s"] or ":"))
    arguments = '"$@"'
    if use.targets or facts.get("options_first"):
        # A checker's `valued` serves only to read the project's own command. A caller may give none of them.
        valued = "--" if "called_as" in facts else "|".join(facts.get("valued", ())) or "--"
        lines.append(parts["sort_arguments"].replace("%{valued}", valued))
        if use.targets:
            lines.append(parts["default_targets"].replace("%{targets}", " ".join(use.targets)))
        arguments = '"${options[@]}" "${targets[@]}"'
    template = template.replace("%{choose}", facts.get("choose", "")).replace("%{measure}", parts["measure"])
    lines.append(_filled(template.replace("%{arguments}", arguments), use))
    return "\n".join(lines) + "\n"


def _without_repeats(patterns: list[str]) -> list[str]:
    """Drop each pattern that a wider one covers, as `a/**` covers `a/b`, and `**/b` does too."""
    unique = list(dict.fromkeys(patterns))
    wide = [(pattern, *pattern.split("**", 1)) for pattern in unique if "**" in pattern]

    def is_covered(pattern: str) -> bool:
        return any(
            other != pattern and pattern.startswith(folder) and f"/{pattern[len(folder) :]}".endswith(end)
            for other, folder, end in wide
        )

    return [pattern for pattern in unique if not is_covered(pattern)]
