"""Python: pytest, Django, unittest or tox's own commands for the tests, and the linters and formatters."""

from __future__ import annotations

import glob
import itertools
import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

from gaterunner.onboard.project import Project, words

from . import python_builds, python_calls
from .common import (
    FAULT,
    Use,
    file_to_break,
    folder_globs,
    lies_in,
    outermost,
    row,
    scripts_among,
    shell_commands,
    test_folder,
    unquoted,
    variant,
)
from .makefiles import Makefile

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "manage.py")
# Where a project says which tools it needs, and where it says how it runs them.
_DEPENDENCIES = ("pyproject.toml", "*requirements*.txt", "*requirements*.in", "requirements/*", "Pipfile", "setup.py")
_COMMANDS = ("tox.ini", "tox.toml", "pyproject.toml", "noxfile.py", "Makefile", ".github/workflows/*")
_DJANGO_SETTINGS = ("test*/settings.py", "test*/test_settings.py", "test_settings.py", "*/test*/settings.py")
_RUN_TESTS = ("runtests.py", "run_tests.py", "tests/runtests.py")
_TEST_SCRIPTS = ("scripts/test", "scripts/test.sh")
_PYTEST_STYLE = r"^(import pytest|from pytest|(async )?def test|class Test\w*(\(object\))?:)"
_NO_COVERAGE = "${1:+--no-cov}"  # a few tests alone would fall short of the coverage that is asked for
_SET_BY_US = "COVERAGE_|GATERUNNER_|(?:PATH|HOME|TMPDIR)="  # a gate needs its own values of these variables
_SAMPLE = 40  # test files that are read to tell their style


def find(workspace: Project) -> Iterator[Use]:
    packages = [workspace.inside(folder) for folder in workspace.packages(*_MANIFESTS) if folder]
    # This fork reads pyright's settings, and takes its place.
    pyright = "basedpyright" if any(_uses(each, "basedpyright") for each in (workspace, *packages)) else "pyright"
    for tool in ("ruff", "flake8", "mypy", pyright, "black", "isort"):
        users = [workspace] if _uses(workspace, tool) else [package for package in packages if _uses(package, tool)]
        for project in users:
            yield from _checkers(tool, project)
    apart = outermost(package.folder for package in packages if not _is_run_from_top(workspace, package))
    inner = [use for folder in apart for use in _tests(workspace.inside(folder), [])]
    for use in [*_tests(workspace, list(dict.fromkeys(use.project.folder for use in inner))), *inner]:
        python_builds.add_to(use)
        _collect_static_files(use)
        yield use
        yield from _companions(use)


def _collect_static_files(use: Use) -> None:
    """With a manifest of static files, Django renders no page until they are collected."""
    django = _django(use.project, [])
    if django and django.tool == "django" and "ManifestStaticFilesStorage" in _django_settings(use.project):
        # If it cannot write them, the tests that need them will say so.
        words = ["python3", django.fill["manage"], "collectstatic --noinput -v 0", django.fill.get("options")]
        use.prepare.append(" ".join(filter(None, words)))
        use.builds = True


def _companions(use: Use) -> Iterator[Use]:
    """Yield the manual gates that go with a gate for tests."""
    project, options = use.project, use.fill.get("options", "")
    if use.tool == "pytest" and project.named("*.ambr"):
        yield variant(use, "pytest-snapshots")
    if use.tool == "pytest" and _is_available(project, "pytest-cov"):
        measures = "" if _NO_COVERAGE in options else "--cov "
        options = options.replace(_NO_COVERAGE, "")
        yield variant(use, "pytest-cov", options=f"{measures}{row('pytest-cov')['options']} {options}".strip())
    elif use.tool in ("pytest", "unittest", "django") and _is_available(project, "coverage"):
        yield variant(use, f"{use.tool}-coverage")
    django = _django(project, [])
    if django and django.tool == "django" and (project.named("models.py") or project.at("*/models/__init__.py")):
        django.targets = []
        yield variant(django, "django-migrations")
        if any("--check" in words for words in python_calls.django_commands("makemigrations", project)):
            yield variant(django, "django-migrations-check")


def _is_available(project: Project, package: str) -> bool:
    """Whether a package is installed in the project's environment, or is declared if it has none."""
    if sites := python_builds.site_packages(project):
        return any(os.path.isdir(f"{site}/{package.replace('-', '_')}") for site in sites)
    return _declares(project, package)


def _use(tool: str, project: Project) -> Use:
    """Start a gate that uses the project's own environment. The workspace's .venv is on PATH already."""
    use = Use(tool, project)
    for name in (".venv", "venv", "env"):
        if os.path.isfile(project.absolute(f"{name}/pyvenv.cfg")):
            if project.from_workspace(name) != ".venv":
                use.prepare.append(f'PATH="$PWD/{name}/bin:$PATH"')
            break
    return use


def _uses(project: Project, tool: str) -> bool:
    return project.shows(row(tool)["signs"]) or _declares(project, tool)


def _declares(project: Project, package: str) -> bool:
    # The name alone on a line, or in quotes, with no more than a version after it: `flake8-bugbear` is not flake8.
    return bool(project.search(rf"""(^\s*|["']){package}(["'\[]|\s*([<>=~!;#]|$))""", *_DEPENDENCIES))


def _settings(project: Project, tool: str) -> dict[str, Any] | None:
    """Return the tool's settings, from the first of its files that has a section for it."""
    sections = (project.section(file, name) for file, name in row(tool)["settings"] if project.has(file))
    return next((section for section in sections if section is not None), None)


def _setting(project: Project, tool: str, *keys: str) -> list[str]:
    settings = _settings(project, tool) or {}
    return next(filter(None, (words(settings.get(key)) for key in keys)), [])


def _checkers(tool: str, project: Project) -> Iterator[Use]:
    """Yield a checker's gate, and the fixers that come with it."""
    use = _checker(tool, project)
    yield use
    if tool == "ruff":
        yield variant(use, "ruff-fix", sorting="" if _uses(project, "isort") else row("ruff-fix")["sorting"])
        if not _uses(project, "black"):
            formatter = _checker("ruff-format", project)
            formatter.targets = formatter.targets or use.targets
            yield formatter
    check = row(tool).get("format_check")
    if check and any(python_calls.every(check, project)):
        yield _checker(check, project)


def _checker(tool: str, project: Project) -> Use:
    """Give the tool the paths and options that the project gives it."""
    use, call = _use(tool, project), python_calls.find(tool, project)
    use.judges = scripts_among(project, call.options)
    if call.targets != ["."] or row(tool)["gate"] == "types":  # the others start there by themselves
        use.targets = call.targets
    named = _setting(project, tool, "files", "packages", "modules", "include") if "settings" in row(tool) else []
    named = [os.path.normpath(name) for name in [unquoted(word) or "." for word in use.targets] or named]
    places = [*named, *(f"src/{name}" for name in named)] if named else ["src", "."]
    folder = next((place for place in places if place in project.folders or place == "."), None)
    if folder:
        use.fault = f"{folder}/{FAULT}.py"
    elif use.targets:
        use.fault = next(filter(project.has, named), None)
    # mypy wants a target, but one that is given overrides those in its settings.
    if tool == "mypy" and folder and not named:
        use.targets = [folder]
    elif row(tool)["program"] in ("black", "isort"):
        use.targets = use.targets or ["."]
    elif tool == "flake8" and not project.search("exclude", ".flake8", "setup.cfg", "tox.ini"):
        # Alone of these tools, it reads no .gitignore.
        call.options.insert(0, "--extend-exclude=.venv,venv,node_modules")
    use.fill["options"] = " ".join(call.options)
    return use


def _test_paths(project: Project) -> list[str]:
    """Return those of pytest's `testpaths` that exist."""
    patterns = [os.path.normpath(pattern) for pattern in _setting(project, "pytest", "testpaths")]
    found = [path for pattern in patterns for path in sorted(glob.glob(pattern, root_dir=project.absolute(".")))]
    return [path for path in found if path in project.folders or project.has(path)]


def _test_commands(project: Project) -> list[list[str]]:
    """Return the commands by which the project runs its tests: tox's, or those of `make test` or of a script."""
    makefile = Makefile(project)
    lines = _tox_lines(project, "commands") or makefile.recipe(makefile.target("tests?") or "test")
    if not lines and (scripts := project.at(*_TEST_SCRIPTS)):
        lines = re.sub(r"(?m)(^|\s)#.*", "", project.read(scripts[0]).replace("\\\n", " ")).splitlines()
        lines = [line for line in lines if not line[:1].isspace()]  # an indented line is under some condition
    return [command for line in lines for command in shell_commands(line)]


def _pytest_place(command: list[str]) -> int | None:
    """Return where a command starts pytest, and None if it does not, or only names it as `pip install pytest` does."""
    place = next((at for at, word in enumerate(command) if re.search(r"\bpy\.?test$", word)), None)
    return None if {"install", "add", "echo"} & set(command[:place]) else place


def _pytest_calls(project: Project) -> Iterator[list[str]]:
    """Yield the words of each call of pytest among the project's commands for tests."""
    for command in _test_commands(project):
        if (start := _pytest_place(command)) is not None:
            yield command[start:]


def _pytest_variables(project: Project) -> list[str]:
    """Return lines that set the variables which the project gives to its first call of pytest, if they are plain."""
    words: list[str] = []
    for command in _test_commands(project):
        if (start := _pytest_place(command)) is not None:
            plain = rf"(?!{_SET_BY_US})[A-Z_][A-Z\d_]*=([\"']?)[\w./:,-]+\1"
            return [f"export {word}" for word in words + command[:start] if re.fullmatch(plain, word)]
        if command[0] == "export":
            words += command[1:]
    return []


def _exclusions(project: Project) -> list[str]:
    """Return the options by which the project leaves tests out, such as those that need a network.

    With several calls, another may run just those tests.
    """
    calls = list(_pytest_calls(project))
    excluding = r"""(?:-[mk] ?["']not [\w ()]+["']|--(?:ignore|deselect)[= ][\w./:-]+)(?= |$)"""
    return re.findall(" (" + excluding + ")", " ".join(calls[0])) if len(calls) == 1 else []


def _paths_in_commands(project: Project) -> list[str]:
    """Return the paths that the project gives to pytest."""
    found = []
    for command in _pytest_calls(project):
        for previous, word in itertools.pairwise(command):
            path = os.path.normpath(unquoted(word))
            is_value = (
                re.fullmatch(r"-[cop]|--(cov.*|ignore.*|deselect|rootdir|confcutdir)", previous) and "=" not in previous
            )
            if not is_value and (path in project.folders or (path.endswith(".py") and project.has(path))):
                found.append(path)
    return list(dict.fromkeys(found))


def _is_run_from_top(workspace: Project, package: Project) -> bool:
    """Whether the workspace's own pytest settings take in the package's tests."""
    if _settings(workspace, "pytest") is None:
        return False
    if places := _test_paths(workspace):
        return any(lies_in(place, package.folder) or lies_in(package.folder, place) for place in places)
    return _settings(package, "pytest") is None


def _tests(whole: Project, apart: list[str]) -> list[Use]:
    """Return the gates for a project's tests. `apart` are its packages that have gates of their own."""
    project = whole.without(apart)
    shapes = _setting(project, "pytest", "python_files") or ["test_*.py", "*_test.py"]
    files = project.named(*map(os.path.basename, shapes), "test*.py")
    if not files and (apart or project.folder):  # its gate could only fail, for want of tests
        return []
    sources = [project.read(file) for file in files[:_SAMPLE]]
    in_unittest_style = [file for file, source in zip(files, sources, strict=False) if "TestCase" in source]
    needs_pytest = any(re.search(_PYTEST_STYLE, source, re.MULTILINE) for source in sources)
    names_pytest = _uses(project, "pytest") or bool(project.search(r"\bpy\.?test\b", *_COMMANDS))

    django = _django(project, files)
    # Without a sign of pytest, or a file that it would collect, a function named like a test is only a helper.
    needs_pytest = needs_pytest and (names_pytest or bool(project.named(*shapes)))
    if django and not (needs_pytest or project.search("pytest.django", *_DEPENDENCIES, *_COMMANDS)):
        is_set_for_pytest = {"DJANGO_SETTINGS_MODULE", "django_settings_module"} & set(
            _settings(project, "pytest") or ()
        )
        if not is_set_for_pytest:
            return [django]
    has_venv = bool(python_builds.site_packages(project))
    has_pytest = has_venv and _is_available(project, "pytest") and project.named(*shapes)
    if has_venv and not has_pytest and not project.shows(row("pytest")["signs"]):
        names_pytest = False  # only CI runs them that way, and the operator does without
    if in_unittest_style and not (names_pytest or needs_pytest or has_pytest):
        return [_unittest(project, in_unittest_style)]
    if _uses(project, "pytest") or project.named(*shapes) or (names_pytest and files):
        return _pytest(project, shapes, files, apart)
    return _tox(project, files)


def _pytest(project: Project, shapes: list[str], candidates: list[str], apart: list[str]) -> list[Use]:
    use = _use("pytest", project)
    places = _test_paths(project)
    if not places and (places := _paths_in_commands(project)):
        use.targets = list(map(shlex.quote, places))
    files = project.named(*map(os.path.basename, shapes))
    if places:
        files = [file for file in files if any(lies_in(file, place) for place in places)]
    elif candidates and not files:  # such as a lone test.py, which pytest takes only by name
        use.targets = list(map(shlex.quote, candidates))
        places = candidates

    folders = [place for place in places if place in project.folders]
    use.tests = folder_globs([*files, *project.named("conftest.py")])
    use.tests += [glob.escape(place) for place in places if place.endswith(".py")]
    use.tests += _plugins(project)
    if use.targets:  # pytest's search for settings starts at the paths that it is given
        starts = [folder for folder in project.folders if any(lies_in(place, folder) for place in places)]
        starts = sorted(folder for folder in starts if not test_folder(f"{folder}/"))
        use.judges += [f"{glob.escape(folder)}/{name}" for folder in starts for name in row("pytest")["above"]]
    for folder in folders:
        if _holds_only_tests(project.inside(folder), shapes):
            use.tests.append(f"{glob.escape(folder)}/**")
    # Also what pytest would collect if a caller added it.
    for prefix in [f"{glob.escape(folder)}/" for folder in folders] if places else [""]:
        if f"{prefix}**" not in use.tests:
            use.tests += [f"{prefix}**/{shape}" for shape in shapes]

    options = [shlex.quote(f"--ignore={folder}") for folder in apart] + _exclusions(project)
    if any(word.startswith("--cov") for word in _setting(project, "pytest", "addopts")):
        options.append(_NO_COVERAGE)
    use.fill["options"] = " ".join(options)
    use.prepare += _tox_variables(project) + _pytest_variables(project)
    home = os.path.dirname(files[0]) if files else next(iter(folders), "tests" if "tests" in project.folders else "")
    name = next((shape for shape in map(os.path.basename, shapes) if shape.count("*") == 1), "test_*.py")
    use.fault = places[0] if places and not folders else os.path.join(home, name.replace("*", FAULT))
    return [use]


def _plugins(project: Project) -> list[str]:
    """Return the modules that pytest loads as plugins. A package or a pytest_NAME.py is likely the code under test."""
    lists = [re.findall(r"(?m)^pytest_plugins\b[^\]\)]*", project.read(file)) for file in project.named("conftest.py")]
    names = re.findall(r"""["'](\w+)["']""", " ".join(itertools.chain(*lists)))
    names += re.findall(r"(?:^| )-p ?(\w+)(?= |$)", " ".join(_setting(project, "pytest", "addopts")))
    return [f"{name}.py" for name in names if project.has(f"{name}.py") and not name.startswith("pytest_")]


def _holds_only_tests(folder: Project, shapes: list[str]) -> bool:
    """Whether a folder has no source. `testpaths` may name source too, for its doctests or the tests beside it."""
    tests = set(folder.named(*shapes, "conftest.py", "__init__.py"))
    return bool(folder.named(*shapes)) and tests.issuperset(folder.named("*.py")) and not folder.folder.endswith("src")


def _unittest(project: Project, files: list[str]) -> Use:
    use = _use("unittest", project)
    folder = test_folder(files[0]) or os.path.dirname(files[0])
    names = folder.split("/")
    # Discovery enters packages only. So it starts at the tests, and names them from above their outermost package.
    depth = len(names)
    while depth and project.has("/".join([*names[:depth], "__init__.py"])):
        depth -= 1
    top = "/".join(names[:depth]) or "."
    use.fill = {"start": shlex.quote(top), "top": shlex.quote(top)}
    if not all(os.path.basename(file).startswith("test") for file in files):
        use.fill["options"] = "-p '*test*.py'"
    use.prepare += _tox_variables(project)
    use.tests = _unittest_globs(files)
    use.fault = os.path.join(os.path.dirname(files[0]), f"test_{FAULT}.py")
    return use


def _unittest_globs(files: list[str]) -> list[str]:
    # Discovery imports test*.py, but a library's own testing.py is no test.
    odd = [file for file in files if not (test_folder(file) or re.fullmatch(r"(.*/)?test(s|_.*)?\.py", file))]
    return [*folder_globs(files), *map(glob.escape, odd), "**/test_*.py", "**/tests.py", "**/test.py"]


def _django(project: Project, candidates: list[str]) -> Use | None:
    """Return the gate for a Django site, which has manage.py, or for an app, which has settings for its tests."""
    files = [file for file in candidates if "TestCase" in project.read(file) or test_folder(file)]
    use = _use("django", project)
    setting = r"""(?:--settings[= ]|DJANGO_SETTINGS_MODULE["']?\]?\s*[=:,]\s*)["']?([\w.]+)"""
    named = project.search(setting, *_COMMANDS, "runtests.py")
    scripts = [file for file in project.at(*_RUN_TESTS) if "django" in project.read(file)]
    usual = [file for file in project.at(*_DJANGO_SETTINGS) if "INSTALLED_APPS" in project.read(file)]
    if named:
        use.fill["options"] = f"--settings={named[1]}"
    if "django" in project.read("manage.py").lower():
        use.fill["manage"] = "manage.py"
    elif scripts and files and not (named and project.has(named[1].replace(".", "/") + ".py")):
        # The settings are made in that script, or lie on a path that it sets.
        use.tool, use.fill, use.judges = "django-script", {"script": scripts[0]}, scripts[:1]
        use.tests = _unittest_globs(files)
        use.fault = next((file for file in files if "TestCase" in project.read(file)), None)
        return use
    elif named or usual:
        module = named[1] if named else usual[0].removesuffix(".py").replace("/", ".")
        use.fill = {"manage": "-m django", "options": shlex.quote(f"--settings={module}")}
    else:
        return None
    # The settings are the application's, and change with it. So the runner is named here, out of their reach.
    own = re.search(r"""^TEST_RUNNER\s*=\s*["']([\w.]+)""", _django_settings(project), re.MULTILINE)
    use.fill["runner"] = own[1] if own else "django.test.runner.DiscoverRunner"
    use.judges = project.at(use.fill["runner"].rpartition(".")[0].replace(".", "/") + ".py")
    use.prepare += _tox_variables(project)
    use.tests = _unittest_globs(files)
    use.fault = f"test_{FAULT}.py"
    _select_django_tests(use, files)
    return use


def _select_django_tests(use: Use, files: list[str]) -> None:
    """Give Django the labels and excluded tags on which all of the project's own calls agree.

    Labels are given only if its search from the top, which enters packages alone, would miss one of them.
    """
    folders = {os.path.basename(folder) for folder in use.project.folders}
    selections = set()
    for call in python_calls.django_commands("test", use.project):
        text = " ".join(call)
        bare = re.sub(r"(?:-k|--settings|--pythonpath|--testrunner|--(?:exclude-)?tag) +\S+", "", text).split()
        labels = [word for word in bare if re.fullmatch(r"[\w./]+", word) and re.split(r"[./]", word)[0] in folders]
        selections.add((tuple(labels), tuple(re.findall(r"--exclude-tag[= ]([\w-]+)", text))))
    if len(selections) != 1:
        return
    named, tags = selections.pop()
    if tags:
        use.fill["exclusions"] = " ".join(f"--exclude-tag={tag}" for tag in tags)
        use.notes.append(f"leaves out the tests tagged {', '.join(tags)}, as the project's own command does")
    paths = [label.replace(".", "/").strip("/") for label in named]
    if not all(use.project.has(f"{path.partition('/')[0]}/__init__.py") for path in paths):
        use.targets = list(named)
        seen = [file for file in files if f"/{paths[0]}/" in f"/{file}"]
        use.fault = os.path.join(os.path.dirname(seen[0]), f"test_{FAULT}.py") if seen else None


def _django_settings(project: Project) -> str:
    return "\n".join(project.read(file) for file in project.files if re.search(r"settings(/\w+|\w*)\.py$", file))


def _tox_lines(project: Project, key: str) -> list[str]:
    """Return the lines of a setting that hold for every environment, with tox's common substitutions made."""
    value = str((project.section("tox.ini", "testenv") or {}).get(key, "")).replace("\\\n", " ")
    value = re.sub(r"\{posargs:?([^{}]*)\}", r"\1", value)
    value = re.sub(r"\{env_?python\}", "python3", re.sub(r"\{(toxinidir|tox_root)\}", "$PWD", value))
    lines = map(str.strip, value.splitlines())
    return [line for line in lines if line and "{" not in line and not re.match(r"[\w!,.-]+\s*:|#", line)]


def _tox_variables(project: Project) -> list[str]:
    lines = _tox_lines(project, "setenv") + _tox_lines(project, "set_env")
    pairs = (re.fullmatch(r"(PYTHONPATH|DJANGO_\w+)\s*=\s*([\w$./:-]+)", line) for line in lines)
    return [f'export {pair[1]}="{pair[2]}"' for pair in pairs if pair]


def _tox(project: Project, files: list[str]) -> list[Use]:
    """Return a gate that runs tox's commands directly. tox itself would install from the network on every run."""
    lines = _tox_lines(project, "commands")
    if not lines:
        return []
    use = _use("tox", project)
    commands = shell_commands(" && ".join(lines))
    use.fill["commands"] = " && ".join(lines)
    use.wraps = use.fill["commands"]
    use.program = commands[0][0] if commands else None
    use.prepare += _tox_variables(project)
    use.tests = folder_globs([*files, *project.named("*.py")])
    use.judges = scripts_among(project, [word for command in commands for word in command])
    use.fault = file_to_break(project, use.fill["commands"])
    return [use]
