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
from dataclasses import dataclass

from gaterunner.onboard.project import Project
from gaterunner.util import paths

from . import javascript_builds, npm
from .common import FAULT, Use, folder_globs, lies_in, row, scripts_among, test_folder, unquoted, variant

_RUNNERS = ("node", "jest", "vitest", "mocha")
_CODE = r".*\.[cm]?[jt]sx?"
_MARKED = r"(.*[.-])?(test|spec)s?\.[cm]?[jt]sx?|.*_test\.[cm]?[jt]s|test-.*\.[cm]?js"
_FIXING_OR_CACHING = r"--(fix(-.*)?|write|apply(-unsafe)?|unsafe|cache)"
_SETUP_KEYS = r"(setupFiles\w*|globalSetup|globalTeardown|testEnvironment|snapshotSerializers|require|\bfile)"
_SETUP_OPTIONS = r"(?<![\w-])(-r|--(?:require|import|file|\S*loader|setupFiles\w*|global\w+|test-global-setup))"
_MODULE_ENDS = ("", ".[jt]s", ".[cm][jt]s", "/index.[jt]s")


@dataclass
class _Call:
    """One command of a script, taken apart. Each part is a list of shell words."""

    start: list[str]  # variables, wrappers and the program
    options: list[str]
    targets: list[str]


def find(workspace: Project) -> list[Use]:
    uses = list(_uses(workspace))
    # In a large workspace, each member's gate for types would build all that the member depends on once more.
    compiled = {folder for use in uses if row(use.tool)["gate"] == "tests" for folder in use.compiled if folder}
    for use in uses:
        use.is_covered = row(use.tool)["gate"] == "types" and use.project.folder in compiled
    return uses


def _uses(workspace: Project) -> Iterator[Use]:
    packages = [workspace.inside(folder) for folder in npm.package_folders(workspace)]
    builds = javascript_builds.Builds(workspace, packages)
    for finder in (_lint, _types, _format, _tests):
        # What the top of a monorepo runs itself covers its packages.
        covered: list[str] = []
        for package in packages:
            if finder is _types or not any(lies_in(package.folder, folder) for folder in covered):
                uses = finder(package)
                if finder is not _tests or (uses and not uses[0].targets and uses[0].tool != "npm-test"):
                    covered += [package.folder for use in uses if use.tool != "npm-lint-fix"]
                for use in uses:
                    if finder in (_types, _tests):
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


def _call(tool: str, command: list[str], package: Project) -> _Call | None:
    """Take a command apart, if it runs this tool."""
    facts = row(tool)
    if "|" in command:  # into a program that prettifies the output
        command = command[: command.index("|")]
    place = next((place for place, word in enumerate(command) if re.fullmatch(facts["command"], word)), None)
    if place is None or {"||", "&"} & set(command) or (tool == "node" and not _runs_node_tests(command, package)):
        return None
    start, rest = command[: place + 1], command[place + 1 :]
    if {"c8", "nyc", "npx", "cross-env", *npm.MANAGERS} & set(start):  # none is needed to run the tool
        start = [word for word in start[:-1] if re.match(r"\w+=", word)] + start[-1:]
    while rest and rest[0] in facts.get("subcommands", ()):
        rest.pop(0)
    call = _Call(start, [], [])
    while rest:
        word = rest.pop(0)
        if not word.startswith("-"):
            call.targets.append(word)
            continue
        option = [word]
        if rest and "=" not in word and not rest[0].startswith("-"):
            path = os.path.normpath(unquoted(rest[0]))
            is_target = "*" in path or path in package.folders or path == "." or _is_test(path)
            if word in facts["valued"] or not is_target:
                option.append(rest.pop(0))
        if not re.fullmatch(facts["dropped"], word.partition("=")[0]):
            call.options += option
    return call


def _runs_node_tests(command: list[str], package: Project) -> bool:
    """Whether node is asked for its test runner, or is given one file of tests, which that runner can run as well."""
    file = os.path.normpath(unquoted(command[-1]))
    if "--test" in command:
        return True
    # A file that imports `run` is a runner of the project's own.
    imports = r"""(?m)^(?!.*\brun\b).*["']node:test["']"""
    return package.has(file) and _is_test(file) and bool(re.search(imports, package.read(file)))


def _use(tool: str, package: Project, call: _Call | None) -> Use:
    call = call or _Call([row(tool)["program"]], [], [])
    start = ["env", *call.start] if "=" in call.start[0] else call.start
    use = Use(tool, package, fill={"start": " ".join(start), "options": " ".join(call.options)}, targets=call.targets)
    use.judges = scripts_among(package, call.start + call.options)
    if tool == "node":
        has_loader = re.search(row(tool)["loaders"], " ".join(call.start + call.options))
        use.fill["reads_typescript"] = "true" if has_loader else row(tool)["reads_typescript"]
    if call.start[-1].isidentifier() or call.start[-1] == "react-scripts":
        use.program = call.start[-1]
    return use


def _first_call(tool: str, package: Project, *scripts: str) -> _Call | None:
    calls = (_call(tool, command, package) for script in scripts for command in npm.commands(package, script))
    return next(filter(None, calls), None)


def _depends_on(package: Project, name: str) -> bool:
    return any(name in (package.section("package.json", key) or {}) for key in ("dependencies", "devDependencies"))


def _is_test(file: str) -> bool:
    return bool(re.fullmatch(_MARKED, os.path.basename(file)) or (test_folder(file) and re.fullmatch(_CODE, file)))


def _is_linter(command: list[str]) -> bool:
    return bool(re.match(rf"({npm.LINTERS})( |$)|tsc .*--noEmit", " ".join(command)))


def _tests(package: Project) -> list[Use]:
    commands = [command for command in npm.commands(package, "test") if command[0] not in ("echo", "exit")]
    files = [file for file in package.files if _is_test(file)]
    uses: list[Use] = []
    prepare: list[str] = []
    left_out: list[str] = []
    named_by_script: list[str] = []
    for command in commands:
        text = " ".join(command)
        calls = {tool: call for tool in _RUNNERS if (call := _call(tool, command, package))}
        if calls:
            tool = list(calls)[-1]  # `node node_modules/jest/bin/jest.js` is jest
            uses.append(_use(tool, package, calls[tool]))
            uses[-1].prepare = list(prepare)
            uses[-1].judges += scripts_among(package, " ".join(prepare).split())
        elif _is_linter(command):
            continue  # it has a gate of its own
        elif uses:
            left_out.append(text)
        else:
            prepare.append(f"{text} || exit")
    if uses and left_out:
        uses[0].notes.append(f"runs the tests alone, and not the `{'`, `'.join(left_out)}` of the test script")
    if not uses and commands and not re.search(npm.EVERY_PACKAGE, " ".join(prepare)):
        manager = npm.manager(package)
        uses = [Use("npm-test", package, program=manager, fill={"start": manager, "commands": f"{manager} test"})]
        # A linter would turn down a twin before any test ran, and `vet` would take that for a test's failure.
        own = [command for command in commands if not _is_linter(command)] or commands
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
    return [*uses, *filter(None, manual)]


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
    return package.has(word) and bool(re.fullmatch(_CODE, word)) and not scripts_among(package, [word])


def _tests_with_no_script(package: Project, files: list[str]) -> list[Use]:
    inner = [os.path.dirname(file) for file in package.named("package.json") if "/" in file and not test_folder(file)]
    own = [file for file in files if not any(lies_in(file, folder) for folder in inner)]
    for tool in _RUNNERS[1:]:
        if package.shows(row(tool)["signs"]) or (own and _depends_on(package, tool)):
            return [_use(tool, package, None)]
    return [_use("node", package, None)] if any("node:test" in package.read(file) for file in own[:20]) else []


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
    chosen = [file for file in chosen if re.fullmatch(_MARKED, os.path.basename(file))] or chosen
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


def _lint(package: Project) -> list[Use]:
    uses = []
    call = _first_call("eslint", package, "lint", "eslint", "lint:js", "test")
    if package.shows(row("eslint")["signs"]) or (call and _eslint_finds_settings(package, call)):
        use = _use("eslint", package, call)
        use.targets = use.targets or ["."]
        patterns = [re.sub(r"/?(\*.*)?$", "", unquoted(target)) for target in use.targets]
        folder = next((pattern for pattern in patterns if pattern in package.folders), "")
        sources = [
            file for file in package.inside(folder).named("*.[jt]s", "*.[jt]sx", "*.[cm]js") if "config" not in file
        ]
        if sources and (folder or "." in patterns or "" in patterns):
            beside = os.path.join(folder, os.path.dirname(sources[0]))
            use.fault = os.path.join(beside, FAULT + os.path.splitext(sources[0])[1])
        uses.append(use)
        uses.append(variant(use, "eslint-fix"))
    others = [
        " ".join(word for word in command if not re.fullmatch(_FIXING_OR_CACHING, word))
        for command in [*npm.commands(package, "lint"), *filter(_is_linter, npm.commands(package, "test"))]
        if not any(_call(tool, command, package) for tool in ("eslint", "prettier", "tsc"))
        and not re.search(npm.EVERY_PACKAGE, " ".join(command))
    ]
    if others := list(dict.fromkeys(others)):
        use = Use("npm-lint", package, fill={"commands": " && ".join(others)}, program=others[0].partition(" ")[0])
        use.wraps = use.fill["commands"]
        use.judges = scripts_among(package, use.wraps.split())
        uses.append(use)
    programs = [command[0] for script in ("lint", "test") for command in npm.commands(package, script)]
    for program, option in row("npm-lint-fix")["fixing"].items():
        if program in programs:
            uses.append(Use("npm-lint-fix", package, {"start": program, "options": option}, program=program))
    return uses


def _eslint_finds_settings(package: Project, call: _Call) -> bool:
    """Whether the call names settings, or the workspace has some. Without any, eslint can only fail."""
    if any(re.match(r"-c$|--(config|no-eslintrc|no-config-lookup)", word) for word in call.options):
        return True
    top = Project(package.workspace, "", tuple(entry.name for entry in paths.listing(package.workspace)))
    return top.shows(row("eslint")["signs"])


def _types(package: Project) -> list[Use]:
    settings = package.read("tsconfig.json")  # JSON with comments, so it is searched and not parsed
    is_shared = len(package.packages("tsconfig.json")) > 1 and not package.folder  # the packages extend it
    sources = [file for file in package.named("*.ts", "*.tsx") if not re.search(r"\.d\.ts$|config", file)]
    if not settings or is_shared or not (sources or "checkJs" in settings):
        return []
    version = str((package.section("node_modules/typescript/package.json") or {}).get("version"))
    use = Use(
        "tsc-build" if '"references"' in settings else "tsc-3" if re.match(r"[123]\.", version) else "tsc", package
    )
    included = re.search(r'"include"\s*:\s*\[\s*"(?:\./)?([^"*]*)', settings)
    seen = [file for file in sources if not _is_test(file) and file.startswith(included[1] if included else "")]
    if seen:
        is_listed = '"files"' in settings and not included
        use.fault = seen[0] if is_listed else os.path.join(os.path.dirname(seen[0]), f"{FAULT}.ts")
    return [use]


def _format(package: Project) -> list[Use]:
    call = _first_call("prettier", package, "format", "fmt", "prettier", "lint", "format:check")
    if not (call or package.shows(row("prettier")["signs"]) or _depends_on(package, "prettier")):
        return []
    tools = ["prettier"]
    if re.search(r"prettier\b[^&]*\s(--check|-c|--list-different|-l)\b", " && ".join(npm.scripts(package).values())):
        tools.append("prettier-check")
    uses = [_use(tool, package, call) for tool in tools]
    for use in uses:
        use.targets = use.targets or ["."]
        folders = [folder for folder in map(unquoted, use.targets) if folder == "." or folder in package.folders]
        use.fault = os.path.join(folders[0], f"{FAULT}.js") if folders else None
    return uses
