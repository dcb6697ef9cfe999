"""The linters, the type checker and the formatter of a JavaScript or TypeScript package."""

from __future__ import annotations

import glob
import os
import re
import shlex

from gaterunner.onboard.project import Project
from gaterunner.util import paths

from . import npm
from .common import FAULT, Use, row, scripts_among, unquoted, variant
from .javascript_calls import (
    Call,
    call_in,
    calls_of,
    depends_on,
    distinct,
    first_call,
    is_linter,
    is_test,
    scripts_named,
    use_of,
)

_FIXING_OR_CACHING = r"--(fix(-.*)?|write|apply(-unsafe)?|unsafe|cache)"
_PRETTIER_CHECKS = {"--check", "-c", "--list-different", "-l"}


def linters(package: Project) -> list[Use]:
    uses = []
    call = first_call("eslint", package, "lint", "eslint", "lint:js", "test", *scripts_named(package, "lint|check"))
    if package.shows(row("eslint")["signs"]) or (call and _eslint_finds_settings(package, call)):
        uses.append(_eslint(package, call))
        uses.append(variant(uses[0], "eslint-fix"))
        further = [each for each in distinct(calls_of("eslint", package, "lint", "test")) if each != call]
        uses += [_eslint(package, each) for each in further]
    # Where a linter fixes on the way to the tests, the project commits code that passes only once it is fixed.
    commands = [_without(_FIXING_OR_CACHING, command) for command in npm.commands(package, "lint")]
    commands += [_without("--cache", command) for command in _linters_in_other_scripts(package)]
    others = [
        " ".join(command)
        for command in commands
        if not any(call_in(tool, command, package) for tool in ("eslint", "prettier", "tsc"))
        and not re.search(npm.EVERY_PACKAGE, " ".join(command))
    ]
    if others := list(dict.fromkeys(others)):
        use = Use("npm-lint", package, fill={"commands": " && ".join(others)}, program=others[0].partition(" ")[0])
        use.builds = any(re.fullmatch(_FIXING_OR_CACHING, word) for word in use.fill["commands"].split())
        use.wraps = use.fill["commands"]
        use.judges = scripts_among(package, use.wraps.split())
        uses.append(use)
    programs = [command[0] for script in ("lint", "test") for command in npm.commands(package, script)]
    for program, option in row("npm-lint-fix")["fixing"].items():
        if program in programs:
            uses.append(Use("npm-lint-fix", package, {"start": program, "options": option}, program=program))
    return uses


def _eslint(package: Project, call: Call | None) -> Use:
    use = use_of("eslint", package, call)
    use.targets = use.targets or ["."]
    # That plugin would hold the policy to the project's style.
    if not package.folder and _is_installed(package, "eslint-plugin-toml*"):
        use.fill["options"] += " --ignore-pattern=gaterunner.toml"
    patterns = [re.sub(r"/?(\*.*)?$", "", unquoted(target)) for target in use.targets]
    folder = next((pattern for pattern in patterns if pattern in package.folders), "")
    sources = [file for file in package.inside(folder).named("*.[jt]s", "*.[jt]sx", "*.[cm]js") if "config" not in file]
    if sources and (folder or "." in patterns or "" in patterns):
        beside = os.path.join(folder, os.path.dirname(sources[0]))
        use.fault = os.path.join(beside, FAULT + os.path.splitext(sources[0])[1])
    return use


def _is_installed(package: Project, name: str) -> bool:
    """Whether a package of this name is there, even as another's dependency. pnpm keeps those in a folder apart."""
    return any(glob.glob(f"node_modules/{place}{name}", root_dir=package.workspace) for place in ("", ".pnpm/"))


def _without(option: str, command: list[str]) -> list[str]:
    return [word for word in command if not re.fullmatch(option, word)]


def _linters_in_other_scripts(package: Project) -> list[list[str]]:
    """Return the linters that go with the tests, and those that CI runs without fixing."""
    with_tests = npm.commands(package, "test") + npm.commands(package, "posttest")
    in_ci = [command for name in npm.scripts_in_ci(package) for command in npm.commands(package, name)]
    checking = [command for command in in_ci if not {"--fix", "--write", "--apply"} & set(command)]
    return list(filter(is_linter, with_tests + checking))


def _eslint_finds_settings(package: Project, call: Call) -> bool:
    """Whether the call names settings, or the workspace has some. Without any, eslint can only fail."""
    if any(re.match(r"-c$|--(config|no-eslintrc|no-config-lookup)", word) for word in call.options):
        return True
    top = Project(package.workspace, "", tuple(entry.name for entry in paths.listing(package.workspace)))
    return top.shows(row("eslint")["signs"])


def type_check(package: Project) -> Call | None:
    """Return the call by which the package checks its types, as against one that only builds."""
    commands = [
        command
        for name in npm.scripts(package)
        for command in npm.commands(package, name)
        if "--noEmit" in command or re.search("type.?check|(check|lint|test).?(types?|tsc?)$|^(types|tsc)", name)
    ]
    # What `npx -y` fetches is another version of tsc.
    calls = (call_in("tsc", command, package) for command in commands if not {"--clean", "-y"} & set(command))
    return next(filter(None, calls), None)


def type_checks_in_ci(package: Project) -> list[Call]:
    """Return the calls of tsc in the scripts for types that CI runs, less those that the test script makes."""
    names = [name for name in npm.scripts_in_ci(package) if "type" in name and not re.search("build|gen", name)]
    commands = [command for name in names for command in npm.commands(package, name)]
    own = [command for command in commands if "-y" not in command and command not in npm.commands(package, "test")]
    return list(filter(None, (call_in("tsc", command, package) for command in own)))


def type_checkers(package: Project) -> list[Use]:
    # A call that emits is a build, and goes with the tests.
    commands = [command for name in ("lint", "test") for command in npm.commands(package, name) if is_linter(command)]
    in_scripts = [call_in("tsc", command, package) for command in commands]
    calls = distinct([type_check(package), *in_scripts, *type_checks_in_ci(package)])
    if not calls:
        return _type_checker(package, None)
    return [use for call in calls for use in _type_checker(package, call)]


def _type_checker(package: Project, call: Call | None) -> list[Use]:
    words = [unquoted(word.rpartition("=")[2]) for word in call.options + call.targets] if call else []
    named = [word if word.endswith(".json") else os.path.normpath(f"{word}/tsconfig.json") for word in words]
    file = next(filter(package.has, named), "tsconfig.json")
    settings = package.read(file)  # JSON with comments, so it is searched and not parsed
    is_shared = len(package.packages("tsconfig.json")) > 1 and not (package.folder or call)  # the packages extend it
    sources = [file for file in package.named("*.ts", "*.tsx") if not re.search(r"\.d\.ts$|config", file)]
    if not settings or is_shared or not (sources or "checkJs" in settings):
        return []
    version = str((package.section("node_modules/typescript/package.json") or {}).get("version"))
    tool = "tsc-build" if '"references"' in settings else "tsc-3" if re.match(r"[123]\.", version) else "tsc"
    use = use_of(tool, package, call)
    use.targets = []
    if tool == "tsc-build":  # which takes its settings as a path, and few options
        use.fill["options"] = "" if file == "tsconfig.json" else shlex.quote(file)
    elif call and call.targets and not call.targets[0].endswith(".json"):  # files, in place of settings
        use.fill["options"] = " ".join(call.options + call.targets)
        return [use]
    elif file != "tsconfig.json" and not re.search(r"(^| )(-p|--project)\b", use.fill["options"]):
        use.fill["options"] += f" -p {shlex.quote(file)}"
    if "/" in file:  # its `include` starts from another folder
        return [use]
    included = re.search(r'"include"\s*:\s*\[\s*"(?:\./)?([^"*]*)', settings)
    seen = [file for file in sources if not is_test(file) and file.startswith(included[1] if included else "")]
    if seen:
        is_listed = '"files"' in settings and not included
        use.fault = seen[0] if is_listed else os.path.join(os.path.dirname(seen[0]), f"{FAULT}.ts")
    return [use]


def formatters(package: Project) -> list[Use]:
    call = first_call("prettier", package, "format", "fmt", "prettier", "lint") or _format_check(package)
    if not (call or package.shows(row("prettier")["signs"]) or depends_on(package, "prettier")):
        return []
    return [_prettier("prettier", package, call)]


def format_checkers(package: Project) -> list[Use]:
    call = _format_check(package)
    return [_prettier("prettier-check", package, call)] if call else []


def _format_check(package: Project) -> Call | None:
    commands = (command for name in npm.scripts(package) for command in npm.commands(package, name))
    checks = (call_in("prettier", command, package) for command in commands if _PRETTIER_CHECKS & set(command))
    return next(filter(None, checks), None)


def _prettier(tool: str, package: Project, call: Call | None) -> Use:
    use = use_of(tool, package, call)
    use.targets = use.targets or ["."]
    folders = [folder for folder in map(unquoted, use.targets) if folder == "." or folder in package.folders]
    use.fault = os.path.join(folders[0], f"{FAULT}.js") if folders else None
    if not package.folder and any(_is_installed(package, f"prettier-plugin-{kind}") for kind in ("toml", "sh")):
        use.targets += ["'!gaterunner.toml'", "'!gates/*.sh'"]
    return use
