"""The gate's environment, built from empty, and the interpreter that its PATH finds."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from gaterunner.errors import Refusal
from gaterunner.util import paths, tables
from gaterunner.util.text import line

from .access import Access
from .model import DANGER, READ_ONLY, WORKSPACE_WRITE, Call, Policy
from .toolchains import Tools

PRIVATE = "\0"  # stands for the run's own folder until a runner is chosen; no real value can hold it
REPORT = "cache/report"  # in that folder: the file that $GATERUNNER_REPORT names
_SECRET_WORDS = (
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "APIKEY",
    "PRIVATE",
    "COOKIE",
)
_SECRET_PARTS = frozenset({"KEY", "KEYS", "PASS", "PAT", "AUTH", "AUTHORIZATION", "DSN"})
_SHORTEST_SECRET = 4  # masking "1" or "on" would garble all output, and give the value away
_names: dict[int, str] = {}  # of users. Looking one up reads a file, or asks a server


def build(policy: Policy, call: Call, tools: Tools, environ: Mapping[str, str], pinned: bool) -> dict[str, str]:
    """Build the environment. The gate's own `env` outranks [env], which outranks the table and the tools' homes."""
    venv = os.path.join(policy.workspace, ".venv")
    has_venv = os.path.isdir(venv + "/bin")
    connect = policy.connect + (call.gate.connect if call.gate else ())
    proxy: dict[str, str] = {}
    if call.mode == DANGER:
        env = dict(environ, PYTHONUNBUFFERED="1")
    else:
        conditions = {
            "always": True,
            # A Unix socket is no way to a package index, but a local port may be.
            "offline": policy.network == "none" and all(entry.startswith("/") for entry in connect),
            "caches": pinned or call.mode != WORKSPACE_WRITE,
            "read-only": call.mode == READ_ONLY,
            "venv": has_venv,
            "no-venv": not has_venv,
        }
        rows = [row for name, row in tables.load("toolchains")["env"].items() if conditions[name]]
        env = {name: text.replace("{private}", PRIVATE) for row in (tools.env, *rows) for name, text in row.items()}
        env |= dict.fromkeys(("USER", "LOGNAME"), _user(environ))
        if connect and policy.network == "none":
            proxy = _proxy_variables(connect)
    env |= proxy
    env["PATH"] = ":".join(tools.path)
    if tools.venv:
        env["VIRTUAL_ENV"] = tools.venv
    if has_venv:
        env["PATH"] = ":".join((venv + "/bin", *tools.path))
        env["VIRTUAL_ENV"] = venv
    for table in [policy.env, call.gate.env] if call.gate else [policy.env]:
        # The operator's own proxy is out of the gate's reach, so it must not replace ours.
        env |= {name: environ[name] for name in table.passed if name in environ and name not in proxy} | table.set
    if call.gate and call.gate.report:
        env["GATERUNNER_REPORT"] = f"{PRIVATE}/{REPORT}"
    return env


def _user(environ: Mapping[str, str]) -> str:
    """Return the operator's name. A container or a service often has no variable for it."""
    if name := environ.get("USER") or environ.get("LOGNAME"):
        return name
    uid = os.getuid()
    if uid not in _names:
        import pwd

        try:
            _names[uid] = pwd.getpwuid(uid).pw_name
        except KeyError:
            _names[uid] = "gate"
    return _names[uid]


def _proxy_variables(connect: tuple[str, ...]) -> dict[str, str]:
    """Return the variables that name the proxy. There are none if every entry is local."""
    from . import network  # it imports re and ipaddress, which a gate without `connect` must not pay for

    if not (url := network.proxy_url(connect)):
        return {}
    return {name: text.replace("{proxy}", url) for name, text in tables.load("toolchains")["proxy"].items()}


def secrets(policy: Policy, environ: Mapping[str, str]) -> tuple[str, ...]:
    """Return the passed values that must not be shown."""
    envs = [policy.env, *(gate.env for gate in policy.gates.values())]
    return secret_values([name for env in envs for name in env.passed if name in environ], environ)


def secret_values(names: Iterable[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    values = {environ[name] for name in names if _looks_secret(name.upper(), environ[name])}
    return tuple(sorted(value for value in values if len(value) >= _SHORTEST_SECRET))


def _looks_secret(name: str, value: str) -> bool:
    login = value.partition("://")[2].partition("/")[0].rpartition("@")[0]
    by_name = any(word in name for word in _SECRET_WORDS) or not _SECRET_PARTS.isdisjoint(name.split("_"))
    return by_name or ":" in login


def find_interpreter(name: str, path: str, access: Access) -> str:
    """Return the program that the operator's shell would pick. Raises Refusal if the gate cannot see that one."""
    workspace = access.workspace
    for folder in [""] if "/" in name else path.split(":"):
        program = paths.absolute(os.path.join(folder, name), workspace)
        if os.access(program, os.X_OK) and os.path.isfile(program):
            if access.mode != DANGER:
                _check_visible(program, access)
            return program
        if paths.within(program, workspace) and os.path.islink(program) and not os.path.exists(program):
            raise _missing(f"{line(program)} is a link to nothing; make that environment again")
    raise _missing(f"{line(name)} was not found; install it, or name another program under [interpreters]")


def _check_visible(program: str, access: Access) -> None:
    route = paths.Route(program)
    for step in [route.real, *route.links]:
        if not (access.shows(step) or step in access.links):
            folder = os.path.dirname(step)
            prefix = os.path.dirname(folder) if os.path.basename(folder) == "bin" else step
            raise _missing(
                f"{line(program)} leads to {line(step)}, which gates cannot see; "
                f'if it is a toolchain of yours, add read = ["{line(prefix)}"] to the policy'
            )


def _missing(message: str) -> Refusal:
    return Refusal("INTERPRETER_NOT_FOUND", "the interpreter " + message)
