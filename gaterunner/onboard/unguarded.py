"""Files that look as if they decide verdicts, and that a policy would let a caller change unnoticed."""

from __future__ import annotations

import os
import re

from gaterunner.policy import globs
from gaterunner.policy.model import Policy
from gaterunner.util import tables
from gaterunner.util.text import line, listed

from .finders.common import test_folder
from .project import Project

_MOST_NAMED = 8


def warnings(policy: Policy, project: Project | None = None) -> list[str]:
    """Name the tests, and then the settings, that neither `tests` nor `judges` covers."""
    project = project or Project.scan(policy.workspace)
    table = tables.load("starters")
    shapes = table["unguarded"]
    code = [file for file in project.files if os.path.splitext(file)[1] in shapes["code"]]
    tests = dict.fromkeys([*project.named(*shapes["tests"]), *filter(test_folder, code)])
    settings = [file for file in project.named(*shapes["settings"]) if file not in tests]
    patterns = [*policy.tests, *policy.judges, *(gate.script for gate in policy.gates.values())]

    def is_open(file: str) -> bool:
        if re.search(shapes["not_ours"], file):
            return False
        return not any(globs.covers(pattern, file, policy.workspace) for pattern in patterns)

    found = []
    for files, kind, key in ((list(tests), "tests", "tests"), (settings, "a tool's settings", "judges")):
        if names := list(filter(is_open, files)):
            found.append(
                f"unguarded: these look like {kind}, and a caller could change or delete them unnoticed: "
                f"{line(listed(names, _MOST_NAMED))}; if a gate reads them, add them to `{key}`"
            )
    return found
