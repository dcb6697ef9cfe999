"""`init --update`: what an existing policy lacks of what `init` would write now, as a diff. Nothing is written.

The operator's own choices stand: no key is given another value, and a script is replaced only if `init` wrote all of
its lines, or if all that it does is to call the tool.
"""

from __future__ import annotations

import difflib
import os
import re
import tomllib
from dataclasses import dataclass, field, replace

from gaterunner.policy import globs
from gaterunner.policy.model import SCRATCH, Gate, Policy
from gaterunner.util import paths, tables
from gaterunner.util.text import listed

from . import policy_text, starter
from .finders.common import Use, row
from .project import Project
from .toml_edit import Document


@dataclass
class Update:
    diff: str = ""  # for `git apply`, from the workspace
    gates: list[str] = field(default_factory=list)  # those that it adds
    notes: list[str] = field(default_factory=list)


def propose(policy: Policy, project: Project) -> Update:
    return _Comparison(policy, project).update()


class _Comparison:
    def __init__(self, policy: Policy, project: Project) -> None:
        self.policy, self.project, self.wanted = policy, project, starter.propose(project)
        self.source = paths.peek(policy.file)
        self.text = self.source.removeprefix("\ufeff").replace("\r\n", "\n")
        self.document = Document(self.text)
        self.scripts: dict[str, str] = {}
        self.result = Update()

    def update(self) -> Update:
        self.add_lists()
        for name, table in self.wanted.gates.items():
            if "timeout_s" in table:
                table["timeout_s"] = min(table["timeout_s"], self.policy.limits.max_timeout_s)
            if gate := self.counterpart(name):
                self.complete(gate, name)
            else:
                self.add_gate(name)
        files = dict(self.scripts)
        if str(self.document).strip() != self.text.strip():
            mark = "\ufeff" if self.source.startswith("\ufeff") else ""
            newline = "\r\n" if "\r\n" in self.source else "\n"
            files[paths.shown(self.policy.file, self.policy.workspace)] = mark + str(self.document).replace(
                "\n", newline
            )
        self.result.diff = "".join(_diff(name, text, self.policy.workspace) for name, text in files.items())
        return self.result

    def add_lists(self) -> None:
        policy, wanted = self.policy, self.wanted
        # A policy from before `tests` existed has its tests among the judges, where they would still win.
        moved = [] if "tests" in policy.given else [judge for judge in policy.judges if self.covers_only_tests(judge)]
        judges = [judge for judge in policy.judges if judge not in moved]
        if moved:
            self.document.set((), "judges", judges)
            self.result.notes.append(f"these move from `judges` to `tests`, so a caller may edit them: {listed(moved)}")
        may_borrow = policy.mode == SCRATCH and bool(policy.borrow or "borrow" not in policy.given)
        read = [paths.absolute(name, policy.workspace) for name in policy.read]
        lacking = {
            "read": [name for name in wanted.read if not paths.within_any(os.path.expanduser(name), read)],
            "borrow": _beyond(wanted.borrow, list(policy.borrow)) if may_borrow else [],
            "private": [] if policy.network == "host" or "private" in policy.given else wanted.private,
            "tests": _beyond(list(dict.fromkeys(wanted.tests + moved)), [*policy.tests, *judges]),
            "judges": _beyond(wanted.judges, [*policy.tests, *judges]),
        }
        present = {"read": policy.read, "borrow": policy.borrow, "private": (), "tests": policy.tests, "judges": judges}
        for key, more in lacking.items():
            if more:
                self.document.extend((), key, list(present[key]), more, "\n" + policy_text.ABOUT[key])

    def covers_only_tests(self, judge: str) -> bool:
        files = [file for file in self.project.files if globs.covers(judge, file)]
        is_all_tests = all(
            _covered(file, self.wanted.tests) and not _covered(file, self.wanted.judges) for file in files
        )
        return is_all_tests and (bool(files) or judge in self.wanted.tests)

    def counterpart(self, name: str) -> Gate | None:
        """Return the policy's gate that does the job of this proposed one, whatever it is called."""
        gates = self.policy.gates
        others = (gate for gate in gates.values() if gate.name not in self.wanted.gates)
        return gates.get(name) or next((gate for gate in others if self.runs(gate, self.wanted.uses[name])), None)

    def runs(self, gate: Gate, use: Use) -> bool:
        facts = row(use.tool)
        text = " ".join([*self.commands(gate), *gate.argv])
        if bool(gate.keep) != bool(facts.get("keep") or use.keep) or use.project.folder not in text:
            return False
        return bool(re.search(rf"\b({facts.get('runs') or facts.get('program') or use.tool})\b", text))

    def commands(self, gate: Gate) -> list[str]:
        """Return the lines of a gate's script, without its comments and the usual opening."""
        lines = map(str.strip, self.project.read(gate.script).splitlines())
        return [line for line in lines if not re.fullmatch(tables.load("starters")["script"]["opening"], line)]

    def complete(self, gate: Gate, name: str) -> None:
        wanted, use, table = self.wanted.gates[name], self.wanted.uses[name], ("gates", gate.name)
        given, script = self.policy.given["gates"][gate.name], self.wanted.scripts[wanted["script"]]
        is_ours = self.has_only_our_lines(gate, use)
        if not (is_ours or self.runs(gate, use)):
            return
        keys = ["cache", "faults"]
        is_current = self.project.read(gate.script) == script
        is_replaceable = not is_current and self.is_own_script(gate) and (is_ours or self.is_plain(gate, use))
        if is_current or is_replaceable:
            keys += ["report", "allow_args", "timeout_s"]
            keys += ["outputs", "keep"] if (gate.mode or self.policy.mode) == SCRATCH else []
        elif "report" in wanted and not gate.report:
            line = policy_text.pair("report", wanted["report"]).strip()
            self.result.notes.append(
                f"gate {gate.name} has its own script; once it writes $GATERUNNER_REPORT, add {line}"
            )
        elif self.project.read(gate.script).startswith(script[: script.index("\n", script.index("cd "))]):
            self.result.notes.append(
                f"gate {gate.name} has an edited script; to compare it with what init writes now, "
                f"move {gate.script} aside and run this again"
            )
        lacking = {key: wanted[key] for key in keys if key in wanted and key not in given}
        if is_replaceable and use.builds and "mode" not in given and self.policy.mode != SCRATCH:
            lacking["mode"] = SCRATCH
        if not self.document.has_header(table):
            if lacking:
                self.result.notes.append(f"gate {gate.name} lacks {listed(list(lacking))}, and has no table to add to")
            return
        if is_replaceable:
            self.scripts[gate.script] = script
            if gate.argv == ("-q",) or list(gate.argv) == use.targets:  # the new script says so itself
                self.document.remove(table, "argv")
            more = [each for each in wanted.get("allow_args", ()) if each not in gate.allow_args]
            if gate.allow_args and more:
                self.document.extend(table, "allow_args", list(gate.allow_args), more)
        for fault in lacking.pop("faults", ()):
            self.document.add_tables(policy_text.fault_table(gate.name, fault), after=table)
        for key, value in lacking.items():
            self.document.set(table, key, value)

    def is_own_script(self, gate: Gate) -> bool:
        """Whether the script lies where `init` puts its own, and serves no other gate."""
        is_shared = sum(other.script == gate.script for other in self.policy.gates.values()) > 1
        return not is_shared and bool(re.fullmatch(r"gates/[^/]*\.sh", gate.script))

    def has_only_our_lines(self, gate: Gate, use: Use) -> bool:
        """Whether `init` writes each line of the script, or did in a release. Then nothing is lost with it."""
        if not os.path.lexists(self.project.absolute(gate.script)):
            return True
        facts = row(use.tool)
        template = f"{facts['script']}\n{facts.get('released', '')}"
        # A release did not take a checker's paths and options from the project's own commands.
        earlier = [replace(use, targets=usual, fill=use.fill | {"options": ""}) for usual in ([], ["."], ["src"])]
        uses = [use, *earlier] if "called_as" in facts else [use]
        ours = {line for each in uses for line in starter.script(each, template).splitlines()}
        lines = self.project.read(gate.script).splitlines()
        return bool(lines) and ours.issuperset(lines)

    def is_plain(self, gate: Gate, use: Use) -> bool:
        """Whether the script is one bare call of the tool, so that nothing is lost with it."""
        call = row(use.tool).get("plain")
        if not call or use.project.folder:
            return False
        return bool(re.fullmatch(rf'(exec )?({call})( -[qv]| --)*( "\$@")?', " ".join(self.commands(gate))))

    def add_gate(self, name: str) -> None:
        file = self.wanted.gates[name]["script"]
        table = policy_text.gate(self.wanted, name, self.policy.mode)
        if os.path.lexists(self.project.absolute(file)) and self.project.read(file) != self.wanted.scripts[file]:
            self.result.notes.append(f"gate {name} is not proposed, since {file} is there already")
            return
        try:
            tomllib.loads(str(self.document) + table)
        except tomllib.TOMLDecodeError:
            self.result.notes.append(f"gate {name} is not proposed, since `gates` is an inline table")
            return
        self.document.add_tables(table)
        self.scripts[file] = self.wanted.scripts[file]
        self.result.gates.append(name)
        self.result.notes += [note for note in self.wanted.notes if note.startswith(f"gate {name} ")]


def _covered(file: str, patterns: list[str]) -> bool:
    return any(globs.covers(pattern, file) for pattern in patterns)


def _beyond(wanted: list[str], present: list[str]) -> list[str]:
    """Return the wanted patterns that the present ones do not cover. Only a whole folder covers one with `**`."""
    folders = [pattern for pattern in present if not globs.is_glob(pattern.removesuffix("/**"))]
    return [each for each in wanted if each not in present and not _covered(each, folders if "**" in each else present)]


def _diff(name: str, new: str, workspace: str) -> str:
    path = paths.absolute(name, workspace)
    old, is_new = paths.peek(path), not os.path.lexists(path)
    if old == new:
        return ""
    before, after = "/dev/null" if is_new else f"a/{name}", f"b/{name}"
    end = "\t" if " " in name else ""  # or the name would end at its first space
    rows = difflib.unified_diff(_lines(old), _lines(new), before + end, after + end)
    body = "".join(row if row.endswith("\n") else row + "\n\\ No newline at end of file\n" for row in rows)
    mode = "new file mode 100755\n" if is_new else ""
    return f"diff --git a/{name} b/{name}\n{mode}{body}"


def _lines(text: str) -> list[str]:
    """Split at newlines only, as git does. `splitlines` also splits at other characters."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)
