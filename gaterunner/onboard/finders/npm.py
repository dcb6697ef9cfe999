"""What package.json says, under npm, pnpm or yarn: a workspace's members, their dependencies and their scripts."""

from __future__ import annotations

import fnmatch
import os
import re

from gaterunner.onboard.project import Project, words
from gaterunner.util import tables

from .common import shell_commands

MANAGERS = ("npm", "pnpm", "yarn")
TYPE_TESTERS = "tsd|tstyche"  # they read the package's types as a user gets them, which may be built
LINTERS = f"eslint|prettier|standard|neostandard|xo|biome|oxlint|tslint|jshint|stylelint|snazzy|gts lint|{TYPE_TESTERS}"
EVERY_PACKAGE = r"\b(turbo|lerna|nx|wsrun)\b|\bworkspaces?\b|\s-ws?\b|\bpnpm\b.*\s(-r|--recursive|--filter|-F)\b"
_MAX_COMMANDS = 50  # in one script, with those that it calls


def package_folders(workspace: Project) -> list[str]:
    """Return the folders of the workspace's members. If the project declares none, every package counts."""
    declared = (workspace.section("package.json") or {}).get("workspaces")
    patterns = words(declared.get("packages") if isinstance(declared, dict) else declared)
    listing = re.search(r"^packages:(.*\n?(?:[\s#-].*\n?)*)", workspace.read("pnpm-workspace.yaml"), re.MULTILINE)
    if listing:
        patterns += re.findall(r"[!\w.*@][\w./*@-]*", re.sub(r"#.*", "", listing[1]))
    if not patterns:
        return workspace.packages("package.json")

    def matches(folder: str, sign: str) -> bool:
        chosen = [pattern.removeprefix("!") for pattern in patterns if pattern.startswith("!") == (sign == "!")]
        # fnmatch's `*` crosses folders, and a package manager's does not.
        fitting = [p for p in map(os.path.normpath, chosen) if "**" in p or p.count("/") == folder.count("/")]
        return any(fnmatch.fnmatchcase(folder, pattern) for pattern in fitting)

    folders = map(os.path.dirname, workspace.named("package.json"))
    return [folder for folder in folders if not folder or (matches(folder, "") and not matches(folder, "!"))]


def manager(project: Project) -> str:
    top = Project(project.workspace, "", ())
    named = str((top.section("package.json") or {}).get("packageManager")).partition("@")[0]
    locks = {"pnpm-lock.yaml": "pnpm", "pnpm-workspace.yaml": "pnpm", "yarn.lock": "yarn"}
    locked = [name for file, name in locks.items() for place in (project, top) if os.path.exists(place.absolute(file))]
    return named if named in MANAGERS else next(iter(locked), "npm")


def scripts(package: Project) -> dict[str, str]:
    scripts = package.section("package.json", "scripts") or {}
    return {name: text for name, text in scripts.items() if isinstance(text, str)}


def scripts_in_ci(package: Project) -> list[str]:
    """Return the names of the scripts that CI runs. Only the top of a workspace has files for CI."""
    source = "\n".join(map(package.read, package.at(*tables.load("starters")["ci_files"])))
    called = re.findall(r"\b(?:p?npm|yarn|node --run)[ :](?:run(?:-script)? )?([\w:.-]+)", re.sub(r"#.*", "", source))
    return [name for name in scripts(package) if name in called]


def commands(package: Project, name: str) -> list[list[str]]:
    """Return all that `npm run NAME` would run, with the scripts that it calls written out.

    Of the `post` scripts only a build's are included, since the others mostly publish or report.
    """
    known = scripts(package)
    pending = [["npm", "run", name]] if name in known else []
    found = []
    for _ in range(_MAX_COMMANDS):
        if not pending:
            break
        command = pending.pop(0)
        variables, unwrapped = _unwrapped(command)
        if (called := _called_by(unwrapped, known)) is None:
            found.append(command)
        else:
            pending[:0] = [variables + each for each in called]
    return found


def _unwrapped(command: list[str]) -> tuple[list[str], list[str]]:
    """Split `cross-env A=b c8 npm test` into the variables that it sets, and `npm test`."""
    variables = []
    is_measured = False  # if so, all that comes before the package manager belongs to c8 or nyc
    for place, word in enumerate(command):
        if re.match(r"\w+=", word):
            variables.append(word)
        elif word in ("c8", "nyc"):
            is_measured = True
        elif word in MANAGERS or not (is_measured or word == "cross-env"):
            return variables, command[place:]
    return [], command


def _called_by(command: list[str], known: dict[str, str]) -> list[list[str]] | None:
    """Return the commands that this one starts, or None unless it only starts the package's own scripts."""
    program = command[0]
    rest = [word for word in command[1:] if word not in ("run", "run-script", "--run", "--silent", "-s", "--")]
    if not rest or (program in MANAGERS and re.search(EVERY_PACKAGE, " ".join(command))):
        return None
    if (program in MANAGERS or command[:2] == ["node", "--run"]) and rest[0] in known:
        called = shell_commands(f"{known.get('pre' + rest[0], '')} && {known[rest[0]]}")
        after = shell_commands(known.get("post" + rest[0], "")) if re.match("build|compile", rest[0]) else []
        return [*called[:-1], *(last + rest[1:] for last in called[-1:]), *after]
    names = [word.strip("\"'") for word in rest if not word.startswith("-")]
    if program == "pnpm" and names and (expression := re.fullmatch("/(.+)/", names[0])):
        # Only the usual forms are read, since a project's own expression could take for ever to match.
        plain = re.fullmatch(r"(\^?)([\w:-]+)(\.[*+])?", expression[1])
        patterns = [("" if plain[1] else "*") + plain[2] + "*"] if plain else []
    elif program in ("run-s", "run-p", "npm-run-all"):
        patterns = names
    elif program == "concurrently":
        # Any other word is a command of its own, such as a server that the tests need beside them.
        calls = [re.fullmatch(r"p?npm(?::| run )([\w:*-]+)", name) for name in names]
        patterns = [call[1] for call in calls if call] if all(calls) else []
    else:
        return None
    return [["npm", "run", each] for pattern in patterns for each in fnmatch.filter(known, pattern)] or None


def dependencies(package: Project) -> list[str]:
    kinds = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")
    return [name for kind in kinds for name in package.section("package.json", kind) or {}]


def search_path(package: Project) -> str:
    """Return the shell assignment by which a script finds its package's programs, and those of the workspace."""
    up = os.path.relpath(".", package.folder or ".")
    folders = dict.fromkeys(os.path.normpath(f"{folder}/node_modules/.bin") for folder in (".", up))
    return 'PATH="' + "".join(f"$PWD/{folder}:" for folder in folders) + '$PATH"'


def without_manager(package: Project, command: str) -> str:
    """Turn `yarn flow check` into `flow check`, if that program is installed. A gate may not have the manager."""
    found = re.fullmatch(r"(?:npx|(?:yarn|pnpm)(?: exec)?) (([\w-]+)(?: .*)?)", command)
    folders = (package.absolute("."), package.workspace)
    if found and any(os.path.exists(f"{folder}/node_modules/.bin/{found[2]}") for folder in folders):
        return found[1]
    return command


def has_no_node_modules(package: Project) -> bool:
    """Whether yarn's Plug'n'Play is in use, so that every program must be started through yarn."""
    return os.path.exists(os.path.join(package.workspace, ".pnp.cjs"))
