"""A worker's settings for an agent host: gaterunner's tools, and no shell. policy/agent-hosts.toml has each host's.

They go in a folder of their own, outside the workspace, where the worker cannot edit them. A record in that folder
names the files that were written there, so that no file of the user's is ever taken for one of ours.
"""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from string import Template
from typing import Any

from gaterunner.errors import Refusal
from gaterunner.policy import git_layout, grants
from gaterunner.policy.model import Policy
from gaterunner.util import paths, state, tables
from gaterunner.util.text import quoted

from . import install_checks

Row = dict[str, Any]
_RECORD = ".gaterunner-setup"
_LONGEST_TIMEOUT_S = 2_000_000  # a JavaScript timer overflows just above this


@dataclass(frozen=True)
class Worker:
    """What `setup --json` prints."""

    host: str
    dir: str
    files: list[str]
    cwd: str
    env: dict[str, str]
    argv: list[str]
    task: list[str]  # follows `argv`, and is followed by the task, to run without a terminal
    command: str  # `cwd`, `env` and `argv` as one line for a shell
    warnings: list[str]


def hosts() -> dict[str, Row]:
    found: dict[str, Row] = tables.load("agent-hosts")["hosts"]
    return found


def set_up(name: str, policy: Policy, serve_options: list[str], folder: str | None) -> Worker:
    """Write the settings. `serve_options` make the server load this same policy. Raises Refusal and OSError."""
    row = hosts()[name]
    folder = _checked_folder(folder or _default_folder(name, policy), policy)
    server = [*_own_command(), "serve", "--brief", "--workspace", policy.workspace, *serve_options]
    for word in [*server, folder, policy.state]:
        _check_spelling(word, row)
    values = {key: _json(value) for key, value in _values(row, policy, server, folder).items()}
    values["distrusted"] = _toml({checkout: {"trust_level": "untrusted"} for checkout in _checkouts(policy.workspace)})
    values["borrowed"], links = _borrowed(row.get("borrow"), folder)
    links |= {name: os.path.join(policy.workspace, name) for name in row.get("links", ())}
    texts = {file: Template(template).substitute(values) for file, template in row["files"].items()}
    warnings = _write(folder, texts, links) + install_checks.warnings(policy)
    if not policy.trusted:
        warnings.append("the policy is not pinned, so the worker can edit it and the tests; run `gaterunner trust`")
    argv = [Template(word).substitute(dir=folder) for word in row["argv"]]
    env = {variable: Template(value).substitute(dir=folder) for variable, value in row.get("env", {}).items()}
    assignments = [f"{variable}={shlex.quote(value)}" for variable, value in env.items()]
    return Worker(
        host=name,
        dir=folder,
        files=[os.path.join(folder, file) for file in texts],
        cwd=policy.workspace,
        env=env,
        argv=argv,
        task=row["task"],
        command=" ".join(["cd", shlex.quote(policy.workspace), "&&", *assignments, shlex.join(argv)]),
        warnings=warnings,
    )


def _default_folder(name: str, policy: Policy) -> str:
    return os.path.join(policy.state, "workers", f"{name}-{_digest(os.fsencode(policy.workspace))[:12]}")


def _checked_folder(folder: str, policy: Policy) -> str:
    route = paths.Route(folder)
    if any(paths.within_any(step, grants.untrusted(policy)) for step in [*route.links, route.real]):
        raise _bad(
            f"the worker could edit its own settings in {quoted(folder)}; give --dir a folder outside the workspace"
        )
    for row in hosts().values():
        if route.real in _expanded(row["own_folders"]) and not os.path.exists(os.path.join(route.real, _RECORD)):
            raise _bad(f"{quoted(folder)} is for your own settings of {row['title']}; give --dir another folder")
    return route.real


def _expanded(folders: list[str]) -> list[str]:
    """Return the folders' real paths, leaving out any that names a variable which is not set."""
    spelled = [os.path.expanduser(os.path.expandvars(folder)) for folder in folders]
    return [os.path.realpath(folder) for folder in spelled if os.path.isabs(folder)]


def _own_command() -> list[str]:
    """Return gaterunner's command by its full path, as the host's PATH may differ. -P bars the workspace's modules."""
    if os.path.basename(sys.argv[0]) == "gaterunner" and os.path.isfile(sys.argv[0]):
        return [os.path.abspath(sys.argv[0])]
    return [sys.executable, "-P", "-m", "gaterunner"]


def _check_spelling(word: str, row: Row) -> None:
    if not word.isprintable() or any(mark in word for mark in row.get("expands", ())):
        raise _bad(f"the settings of {row['title']} cannot hold {quoted(word)} as it is; rename it")


def _values(row: Row, policy: Policy, server: list[str], folder: str) -> dict[str, object]:
    timeout_s = _longest_call_s(policy)
    guarded = paths.outermost([policy.state, folder])
    rules = [Template(rule).substitute(folder=path) for path in guarded for rule in row.get("guard", ())]
    return {
        "program": server[0],
        "args": server[1:],
        "command": server,
        "timeout_s": timeout_s,
        "timeout_ms": timeout_s * 1000,
        "state_home": _state_home(),
        "variables": _variables(policy),
        "agents_md": os.path.join(policy.workspace, "AGENTS.md"),
        "guard_rules": ["Bash", *rules],
    }


def _checkouts(workspace: str) -> list[str]:
    """Return the folders by which Codex may look up its trust in the workspace, a worktree's main one among them."""
    around = git_layout.checkouts_around(workspace)
    mains = [os.path.dirname(git_layout.common(git_layout.folder(top))) for top in around]
    return [folder for folder in dict.fromkeys([workspace, *around, *mains]) if folder.isprintable()]


def _longest_call_s(policy: Policy) -> int:
    """gaterunner stops each gate itself, so the host's time-out need only stay out of the way.

    `check` may run the gates one after another, and `vet` runs them several times.
    """
    limits = policy.limits
    every_gate = sum(gate.timeout_s or limits.timeout_s for gate in policy.gates.values())
    return min(int(limits.max_timeout_s + 5 * every_gate) + 60, _LONGEST_TIMEOUT_S)


def _state_home() -> str:
    given = os.environ.get("XDG_STATE_HOME", "")
    return given if os.path.isabs(given) else os.path.expanduser("~/.local/state")


def _variables(policy: Policy) -> list[str]:
    names = list(tables.load("agent-hosts")["variables"])
    for tool in tables.load("toolchains")["tool"]:
        if "variable" in tool:
            names.append(tool["variable"])
        names += [home[1:].partition("/")[0] for home in tool.get("homes", ()) if home.startswith("$")]
        names += tool.get("pass", ())
    for env in [policy.env, *(gate.env for gate in policy.gates.values())]:
        names += env.passed
    return list(dict.fromkeys(names))


def _borrowed(borrow: Row | None, folder: str) -> tuple[str, dict[str, str]]:
    """Return what the worker takes from the user's own home of this host: lines of TOML, and links by name."""
    if not borrow:
        return "", {}
    home = next((home for home in _expanded(borrow["homes"]) if home != folder), None)
    if not home:
        return "", {}
    links = {name: path for name in borrow["links"] if os.path.exists(path := os.path.join(home, name))}
    file = os.path.join(home, borrow["settings"])
    try:
        theirs = tomllib.loads(paths.peek(file).removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise _bad(f"the choice of model cannot be read from {file}: {error}") from None
    return "".join(f"{key} = {_toml(theirs[key])}\n" for key in borrow["keys"] if key in theirs), links


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)  # TOML has no surrogate pairs


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_json(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return _json(value)


def _write(folder: str, texts: Mapping[str, str], links: Mapping[str, str]) -> list[str]:
    """Write the files, and return warnings. One of ours that has since been edited is kept under another name."""
    record = os.path.join(folder, _RECORD)
    written = dict(row.partition(" ")[::2] for row in paths.peek(record).splitlines())
    present = {name: path for name in texts if os.path.lexists(path := os.path.join(folder, name))}
    for name, path in present.items():
        if name not in written:
            raise _bad(f"{quoted(path)} was not written by `setup`, so it is left alone; give --dir another folder")
    state.make(folder)
    warnings = []
    for name, path in present.items():
        if (digest := paths.digest(path)) != written[name]:
            os.replace(path, kept := f"{path}.{digest[:8]}.old")
            warnings.append(f"{name} had been edited, and is kept as {kept}")
    written |= {name: _digest(text.encode()) for name, text in texts.items()}
    state.write(record, "".join(f"{name} {digest}\n" for name, digest in written.items()).encode())
    for name, text in texts.items():
        state.write(os.path.join(folder, name), text.encode())
    for name, target in links.items():
        if not os.path.lexists(link := os.path.join(folder, name)):
            os.symlink(target, link)
    return warnings


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _bad(message: str) -> Refusal:
    return Refusal("BAD_REQUEST", message)
