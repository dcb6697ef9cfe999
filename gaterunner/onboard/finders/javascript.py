"""JavaScript and TypeScript, under npm, pnpm or yarn.

A gate calls the test runner itself, with the options that package.json gives it. Going through `npm test` would put
a caller's arguments after the script's own paths, where they select nothing, and would let a linter that comes first
keep the tests from running.
"""

from __future__ import annotations

import fnmatch
import glob
import json
import os
import re
from collections.abc import Iterator

from gaterunner.onboard.project import Project

from . import javascript_builds, npm
from .common import FAULT, Use, folder_globs, lies_in, row, scripts_among, test_folder, unquoted, variant
from .javascript_calls import (
    CODE,
    MARKED,
    call_in,
    depends_on,
    is_linter,
    is_test,
    use_of,
)
from .javascript_checkers import format_checkers, formatters, linters, type_check, type_checkers, type_checks_in_ci

_RUNNERS = ("node", "jest", "vitest", "mocha")

_SETUP_KEYS = r"(setupFiles\w*|globalSetup|globalTeardown|testEnvironment|snapshotSerializers|require|\bfile)"
_SETUP_OPTIONS = r"(?<![\w-])(-r|--(?:require|import|file|\S*loader|setupFiles\w*|global\w+|test-global-setup))"

_MODULE_ENDS = ("", ".[jt]s", ".[cm][jt]s", "/index.[jt]s")


def find(workspace: Project) -> list[Use]:
    uses = list(_uses(workspace))
    # In a large workspace, each member's gate for types would build all that the member depends on once more.
    compiled = {folder for use in uses if row(use.tool)["gate"] == "tests" for folder in use.compiled if folder}
    types = [use for use in uses if row(use.tool)["gate"] == "types"]
    is_checked_from_top = any(not use.project.folder for use in types) and type_check(workspace)
    for use in types:
        is_left_to_top = use.project.folder and is_checked_from_top and not type_check(use.project)
        use.is_covered = use.project.folder in compiled or bool(is_left_to_top)
    _note_ungated_scripts(workspace, uses)
    return uses


def _uses(workspace: Project) -> Iterator[Use]:
    packages = [workspace.inside(folder) for folder in npm.package_folders(workspace)]
    builds = javascript_builds.Builds(workspace, packages)
    for finder in (linters, type_checkers, formatters, format_checkers, _tests):
        # What the top of a monorepo runs itself covers its packages.
        covered: list[str] = []
        for package in packages:
            if finder is type_checkers or not any(lies_in(package.folder, folder) for folder in covered):
                uses = finder(package)
                if finder is not _tests or (uses and not uses[0].targets and uses[0].tool != "npm-test"):
                    covered += [package.folder for use in uses if use.tool != "npm-lint-fix"]
                for use in uses:
                    if finder in (type_checkers, _tests):
                        builds.add_to(use, runs_tests=finder is _tests)
                    elif re.search(rf"\b({npm.TYPE_TESTERS})\b", use.wraps):
                        builds.add_own_to(use)
                    yield _in_its_package(use)


def _in_its_package(use: Use) -> Use:
    """Let the gate find the package's programs, as a package manager's script would."""
    package, up = use.project, os.path.relpath(".", use.project.folder or ".")
    if npm.has_no_node_modules(package):
        use.fill["through"], use.program = "yarn exec", "yarn"
    elif use.tool != "node" or use.prepare or use.fill["start"] != "node":
        use.prepare.insert(0, npm.search_path(package))
    settings = row(npm.manager(package))["judges"]
    use.judges += [*settings, *(os.path.join(up, name) for name in settings)]
    return use


def _tests(package: Project) -> list[Use]:
    commands = [command for command in npm.commands(package, "test") if command[0] not in ("echo", "exit")]
    files = [file for file in package.files if is_test(file)]
    uses: list[Use] = []
    prepare: list[str] = []
    left_out: list[str] = []
    named_by_script: list[str] = []
    for command in commands:
        text = " ".join(command)
        calls = {tool: call for tool in _RUNNERS if (call := call_in(tool, command, package))}
        if calls:
            tool = list(calls)[-1]  # `node node_modules/jest/bin/jest.js` is jest
            uses.append(use_of(tool, package, calls[tool]))
            uses[-1].prepare = list(prepare)
            uses[-1].judges += scripts_among(package, " ".join(prepare).split())
            uses[-1].wraps, left_out = " ".join(prepare), []
        elif is_linter(command):
            continue  # it has a gate of its own
        else:
            prepare.append(f"{text} || exit")
            left_out.append(text)
    after = _after_the_runner(uses[-1], left_out) if uses else []
    # A script that ends in a command for every package, or has one for their tests, leaves the tests to those.
    for_all = [step for step in prepare if re.search(npm.EVERY_PACKAGE, step)]
    is_left_to_members = any("test" in step or step == prepare[-1] for step in for_all)
    if not uses and commands and not is_left_to_members:
        manager = npm.manager(package)
        uses = [Use("npm-test", package, program=manager, fill={"start": manager, "commands": f"{manager} test"})]
        # A linter would turn down a twin before any test ran, and `vet` would take that for a test's failure.
        own = [command for command in commands if not is_linter(command)] or commands
        if own != commands and not npm.has_no_node_modules(package):
            commands = own
            uses[0].fill["commands"] = " && ".join(" ".join(command) for command in own)
        if commands[-1][0] in row("npm-test")["runtimes"]:
            uses[0].program = commands[-1][0]
        named = [word for command in commands for word in command]
        uses[0].judges, uses[0].wraps = scripts_among(package, named), " ".join(named)
        # Only its last command is taken for the tests: one before it may well build the source.
        named_by_script = [word for word in commands[-1] if _names_tests(package, unquoted(word), files)]
    elif not commands and files:
        uses = _tests_with_no_script(package, files)
    for use in uses:
        targets = use.targets or named_by_script
        use.tests = [*folder_globs(files), *_setup_files(package, commands), *_target_globs(package, targets)]
        use.fault = _test_fault(package, files, targets) if use.tool != "npm-test" or files or targets else None
    manual = [*(_snapshot_update(use, files) for use in uses), *map(_coverage, uses[:1])]
    return [*uses, *after, *filter(None, manual)]


def _after_the_runner(runner: Use, commands: list[str]) -> list[Use]:
    """Return a gate for the commands that end the test script. It repeats the steps that came before the runner."""
    package = runner.project
    signs = (npm.EVERY_PACKAGE, row("npm-check")["unfit"])
    unfit = [text for text in commands if any(re.search(sign, text) for sign in signs)]
    if npm.has_no_node_modules(package):  # only yarn could find their programs
        unfit = commands
    if unfit:
        runner.notes.append(f"runs the tests alone, and not the `{'`, `'.join(unfit)}` of the test script")
    own = [npm.without_manager(package, text) for text in commands if text not in unfit]
    if not own:
        return []
    text = " && ".join([step.removesuffix(" || exit") for step in runner.prepare] + own)
    judges = scripts_among(package, text.split())
    return [Use("npm-check", package, {"commands": text}, wraps=text, judges=judges)]


def _note_ungated_scripts(workspace: Project, uses: list[Use]) -> None:
    """Name the checks that CI runs and no gate does. They may need a browser or a network, so none is given a gate."""
    tests = [use for use in uses if row(use.tool)["gate"] == "tests"]
    gated = [" ".join(command) for name in ("test", "lint") for command in npm.commands(workspace, name)]

    type_checks = [type_check(workspace), *type_checks_in_ci(workspace)]

    def is_gated(command: list[str]) -> bool:
        text = " ".join(command)
        for use in tests:
            call = call_in(use.tool, command, workspace) if use.tool in _RUNNERS else None
            if call and (call.targets, " ".join(call.options)) == (use.targets, use.fill["options"]):
                return True
        is_types = bool(call := call_in("tsc", command, workspace)) and call in type_checks
        is_run = any(text.endswith(other) for other in gated)
        return is_run or is_types or is_linter(command) or bool(re.search(npm.EVERY_PACKAGE, text))

    checks = [name for name in npm.scripts_in_ci(workspace) if re.match("test|lint|check|type", name)]
    ungated = [name for name in checks if "fix" not in name and not all(map(is_gated, npm.commands(workspace, name)))]
    if ungated and tests:
        tests[0].notes.append(
            f"leaves out `{'`, `'.join(ungated)}`, which CI runs; add a gate for each that can run offline"
        )


def _coverage(use: Use) -> Use | None:
    """Return the gate that measures coverage, if the runner can do so with what the project installs."""
    if use.tool not in _RUNNERS:
        return None
    wanted = row(f"{use.tool}-coverage").get("needs_one_of", [""])
    declared = ["", *npm.dependencies(use.project), *npm.dependencies(Project(use.project.workspace, "", ()))]
    tool = next((name for name in wanted if name in declared), None)
    return None if tool is None else variant(use, f"{use.tool}-coverage", provider=tool.rpartition("-")[2])


def _names_tests(package: Project, word: str, files: list[str]) -> bool:
    """Whether a word of an unknown runner's command is a test, a glob of tests, or else the only code that it runs."""
    if files:
        return any(fnmatch.fnmatchcase(file, word.replace("**/", "*")) for file in files)
    return package.has(word) and bool(re.fullmatch(CODE, word)) and not scripts_among(package, [word])


def _tests_with_no_script(package: Project, files: list[str]) -> list[Use]:
    inner = [os.path.dirname(file) for file in package.named("package.json") if "/" in file and not test_folder(file)]
    own = [file for file in files if not any(lies_in(file, folder) for folder in inner)]
    for tool in _RUNNERS[1:]:
        if package.shows(row(tool)["signs"]) or (own and depends_on(package, tool)):
            return [use_of(tool, package, None)]
    return [use_of("node", package, None)] if any("node:test" in package.read(file) for file in own[:20]) else []


def _setup_files(package: Project, commands: list[list[str]]) -> list[str]:
    """Return the modules that a runner loads before the tests, as pytest loads conftest.py."""
    settings = package.at("package.json", "jest.config.*", "vite*.config.*", ".mocharc.*")
    source = "\n".join(map(package.read, settings))
    if package.has("package.json"):  # where `require` is a key of `exports`
        source = re.sub(r'"require"\s*:\s*"[^"]*"', "", source)
    source += "\n" + json.dumps(package.section("package.json", "mocha"), indent=0)
    values = re.findall(_SETUP_KEYS + r"""["']?\s*:\s*(\[[^\]]*\]|.*(?:\n\s*- .*)*)""", source)
    script = " ".join([word for command in commands for word in command] + [package.read("test/mocha.opts")])
    values += re.findall(_SETUP_OPTIONS + r"[= ]+(\S+)", script)
    names = [
        re.sub(r"^(<rootDir>|\.)/", "", name) for _, value in values for name in re.findall(r"[<\w.][\w./<>-]*", value)
    ]
    return [glob.escape(file) for name in names for file in package.at(*(name + end for end in _MODULE_ENDS))]


def _target_globs(package: Project, targets: list[str]) -> list[str]:
    """Return the test files that the script names, whatever they are called."""
    files = package.at(*(unquoted(target) + end for target in targets for end in _MODULE_ENDS))
    return [glob.escape(file) for file in files if not (test_folder(file) or re.search(r"\.(test|spec)\.", file))]


def _test_fault(package: Project, files: list[str], targets: list[str]) -> str | None:
    """Choose the fault's file. It lies beside a test and is named like it, so that the runner collects it."""
    patterns = [os.path.normpath(unquoted(target)) for target in targets]
    if named := [pattern for pattern in patterns if package.has(pattern)]:
        return named[0]
    loose = [re.sub(r"\*\*/|\{.*\}|[+@?]?\(.*\)", "*", pattern) for pattern in patterns]
    chosen = [file for file in files if any(lies_in(file, p) or fnmatch.fnmatchcase(file, p) for p in loose)] or files
    chosen = [file for file in chosen if re.fullmatch(MARKED, os.path.basename(file))] or chosen
    if not chosen:
        return None if targets else f"{FAULT}.test.js"
    folder, name = os.path.split(chosen[0])
    shape = re.fullmatch(r"(test-)?(.*?)([._-](test|spec)s?)?(\.\w+)", name)
    if not shape or shape[2] in ("test", "tests"):
        return chosen[0]
    return os.path.join(folder, f"{shape[1] or ''}{FAULT}{shape[3] or ''}{shape[5]}")


def _snapshot_update(use: Use, files: list[str]) -> Use | None:
    """Return the gate that rewrites snapshots, if the project has any."""
    package, facts = use.project, row(use.tool)
    if "snapshots" not in facts:
        return None
    inline = [file for file in files if "InlineSnapshot(" in package.read(file)]
    if not (inline or package.named(facts["snapshots"])):
        return None
    update = variant(use, f"{use.tool}-snapshots")
    if inline:
        update.keep = ["**/*.test.*", "**/*.spec.*", *folder_globs(inline)]
    use.fill["snapshots"] = facts.get("with_snapshots", "")
    return update
