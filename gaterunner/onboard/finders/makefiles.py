"""What a project's Makefile says, with the files that it includes. It is searched, and make is never run."""

from __future__ import annotations

import os
import re

from gaterunner.onboard.project import Project
from gaterunner.policy import globs

NAMES = ("GNUmakefile", "makefile", "Makefile")
_INCLUDE = re.compile(r"^ *[-s]?include[ \t]+([^#\n]+)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^(?:export +)?(\w+)[ \t]*(\+|[:?]*)=[ \t]*([^#\n]*)", re.MULTILINE)
_VARIABLE = re.compile(r"\$[({](\w+)[)}]")
_OTHER_MAKE = re.compile(r"(?:\bcd +(\S+) *(?:&&|;) *)?(?:\$[({]MAKE[)}]|\bmake\b)([^\n;&|]*)")
# What lies outside, holds secrets, is a compiler's list of dependencies, or could be any file at all.
_NO_JUDGE = re.compile(r"(/|\.\.|~|\.env).*|.*\.d|[*/.]+")
_MOST_FILES = 200
_MOST_CHARS = 1 << 20  # of expanded text; a variable may be made of itself


class Makefile:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._variables = {"CURDIR": ".", "PWD": ".", "MAKE": "make"}
        self.source = ""
        # Globs for the files that it includes. An absent one counts, since make would read it once it is added.
        self.included: list[str] = []
        pending, seen = project.at(*NAMES)[:1], set[str]()
        while pending and len(seen) < _MOST_FILES:
            if (file := pending.pop(0)) not in seen:
                seen.add(file)
                pending += self._read(file)

    def _read(self, file: str) -> list[str]:
        """Take in one file, and return those that it includes."""
        source = self._project.read(file).replace("\\\n", " ")
        self.source += source + "\n"
        for name, operator, value in _ASSIGNMENT.findall(source):
            before = self._variables.get(name, "")
            self._variables[name] = f"{before} {value}".strip() if operator == "+" else before or value.strip()
        patterns = [pattern for line in _INCLUDE.findall(source) for pattern in self._patterns(line)]
        self.included += patterns
        return self._project.at(*patterns)

    def _patterns(self, line: str) -> list[str]:
        """Return a glob for each word of an `include` line, less what a build writes or the project does not hold."""
        line = re.sub(r"\$\(wildcard ([^()]*)\)", r"\1", self.expanded(line))
        while (simpler := re.sub(r"\$[({][^(){}]*[)}]", "\0", line)) != line:
            line = simpler
        # What cannot be expanded here may be any name. At the start of a word it may be any folder too.
        words = [re.sub("^\0/?", "**/", word).replace("\0", "*") for word in line.split() if word.strip("\0")]
        words = [os.path.normpath(re.sub(r"^\*\*/\.", "**/*.", word)) for word in words]
        inside = [word for word in words if not _NO_JUDGE.fullmatch(word)]
        return [word for word in inside if self._exists(word) or not self._project.ignores(word.replace("*", "a"))]

    def _exists(self, pattern: str) -> bool:
        return any(globs.covers(pattern, file) for file in self._project.named(os.path.basename(pattern)))

    def expanded(self, text: str) -> str:
        """Return the text with each variable replaced whose value is plainly given."""
        for _ in range(5):
            growth = sum(len(self._variables.get(name, "")) for name in _VARIABLE.findall(text))
            if len(text) + growth < _MOST_CHARS:
                text = _VARIABLE.sub(lambda match: self._variables.get(match[1], match[0]), text)
        return text

    def target(self, expression: str) -> str | None:
        """Return the first target whose name matches."""
        rule = re.search(rf"^({expression})\s*:(?!=)", self.source, re.MULTILINE)
        return rule[1] if rule else None

    def recipe(self, target: str) -> list[str]:
        """Return the commands of a target, and of the targets that it depends on or calls."""
        lines: list[str] = []
        targets = [target]
        for name in targets:
            rule = rf"^{re.escape(name)}\s*::?(?!=)([^#;\n]*)(?:;(.*)|#.*)?\n((?:(?:\t.*|#.*|)\n)*)"
            for needs, inline, commands in re.findall(rule, self.source, re.MULTILINE):
                own = [self.expanded(line).lstrip("\t @-") for line in [inline, *commands.splitlines()]]
                lines += [line for line in own if line and not line.startswith("#")]
                called = [words for _, words in _OTHER_MAKE.findall("\n".join(own))]
                more = dict.fromkeys(" ".join([self.expanded(needs), *called]).split())
                targets += [each for each in more if each not in targets][: _MOST_FILES - len(targets)]
        return lines

    def others(self, recipe: list[str]) -> list[str]:
        """Return globs for the other Makefiles that these commands run, with those that they include."""
        found = []
        for moved_to, words in _OTHER_MAKE.findall("\n".join(recipe)):
            option = re.search(r"(?:-C ?|--directory=)(\S+)", words)
            named = os.path.normpath(option[1] if option else moved_to)
            folders = [named]
            if "$" in named:  # a loop over folders
                folders = [os.path.dirname(file) for file in self._project.named(*NAMES)]
            for folder in filter(self._project.folders.__contains__, folders):
                included = Makefile(self._project.inside(folder)).included
                found += [os.path.join(folder, name) for name in (*NAMES, *included)]
            files = re.findall(r"(?:-f ?|--file=)(\S+)", words)
            found += filter(self._project.has, (os.path.normpath(os.path.join(named, file)) for file in files))
        return found
