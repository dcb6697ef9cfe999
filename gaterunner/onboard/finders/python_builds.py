"""The build that a Python project's tests need, and the set-ups in which they would not run the project's source."""

from __future__ import annotations

import glob
import os
import re
import shlex

from gaterunner.onboard.project import Project
from gaterunner.policy import managed_venv
from gaterunner.util import tables

from .common import Use

_BUILD_TOOLS = ("setuptools", "Cython", "pybind11", "cffi", "setuptools_rust")  # as they are imported


def add_to(use: Use) -> None:
    """Make a gate that runs tests build the extension modules first. Note what it cannot build."""
    project, table = use.project, tables.load("starters")["build"]["python"]
    for folder in project.packages("setup.py", "pyproject.toml"):
        package = project.inside(folder)
        backend = str((package.section("pyproject.toml", "build-system") or {}).get("build-backend"))
        if re.match(table["other_backends"], backend):
            use.notes.append(
                f"cannot build with {backend}, so it tests the compiled code as it was last installed; "
                "add a build step to its script"
            )
        elif package.shows(table["signs"]) and _is_compiled(package, table["sources"]):
            lines = _build(package, table["script"])
            use.prepare += (
                [f"pushd {shlex.quote(folder)} > /dev/null", lines, "popd > /dev/null"] if folder else [lines]
            )
            use.builds = True
            if absent := _absent_build_tools(package, project):
                use.notes.append(f"builds extension modules, for which you must install {' and '.join(absent)}")
        use.notes += _installed_copies(package, project)


def _is_compiled(package: Project, sources: list[str]) -> bool:
    """Whether the package has source that needs a compiler, or has been built. Some compile their Python on request."""
    folders = {"", "src", *map(os.path.dirname, package.named("__init__.py"))}
    built = (glob.glob("*.so", root_dir=package.absolute(folder)) for folder in folders)
    return bool(package.named(*sources)) or any(built)


def _build(package: Project, template: str) -> str:
    kept = "".join(f" ! -name {shlex.quote(os.path.basename(file))}" for file in package.named("*.so"))  # tracked ones
    setup = "setup.py" if package.has("setup.py") else "-c 'import setuptools; setuptools.setup()'"
    return template.replace(" %{kept}", kept).replace("%{setup}", setup)


def site_packages(project: Project) -> list[str]:
    """Return the folders of installed packages, if the project has an environment of its own."""
    tops = [project.absolute(name) for name in (".venv", "venv", "env")] + [os.path.join(project.workspace, ".venv")]
    tops += filter(None, [managed_venv.find(project.workspace, os.environ)])
    found = (glob.glob(glob.escape(top) + "/lib/*/site-packages") for top in tops)
    return next(filter(None, found), [])


def _absent_build_tools(package: Project, project: Project) -> list[str]:
    sites, source = site_packages(project), package.read("setup.py")
    needed = [name for name in _BUILD_TOOLS if name == "setuptools" or re.search(rf"(import|from) {name}\b", source)]
    return [name for name in needed if sites and not any(os.path.isdir(f"{site}/{name}") for site in sites)]


def _installed_copies(package: Project, project: Project) -> list[str]:
    """Return a note for each package under src/ that the tests would import from a plain install."""
    names = [os.path.basename(os.path.dirname(file)) for file in package.at("src/*/__init__.py")]
    if package.search(r"^pythonpath\b.*\bsrc\b", "pyproject.toml", "*.ini", "setup.cfg"):
        return []
    return [
        f"would test the installed copy of {name}, and not {package.from_workspace('src/' + name)}; "
        f"install it again with `pip install -e {shlex.quote('./' + package.folder)}`"
        for name in names
        if any(os.path.isfile(f"{site}/{name}/__init__.py") for site in site_packages(project))
    ]
