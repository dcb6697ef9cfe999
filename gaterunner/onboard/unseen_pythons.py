"""Which Pythons `init` proposes for `read`: those that the project's environments were made from, and no gate sees.

A virtual environment's `python3` is a link to another installation, such as a conda environment that is not active.
Where a gate cannot follow that link, its shell goes on to the next `python3` on PATH, which lacks the dependencies.
"""

from __future__ import annotations

import glob
import os

from gaterunner.policy import toolchains
from gaterunner.util import paths

from .project import Project


def find(workspace: Project) -> list[str]:
    """Return each installation's folder. The workspace names it, so the operator has to approve it with `trust`."""
    top, home = workspace.workspace, os.path.realpath(os.path.expanduser("~"))
    visible = [top, *toolchains.discover(top, [top], os.environ, []).readable]
    packages = dict.fromkeys(["", *workspace.packages("pyproject.toml", "setup.py", "manage.py", "requirements.txt")])
    found = []
    for package in packages:
        for name in (".venv", "venv", "env"):
            program = os.path.realpath(workspace.absolute(os.path.join(package, name, "bin/python3")))
            prefix = os.path.dirname(os.path.dirname(program))
            is_python = glob.glob("lib*/py*3*/os.py", root_dir=prefix)
            holds_more = paths.any_within([top, home], prefix) or prefix == os.path.join(home, ".local")
            if is_python and not holds_more and not paths.within_any(program, visible):
                found.append("~" + prefix.removeprefix(home) if paths.within(prefix, home) else prefix)
    return list(dict.fromkeys(found))
