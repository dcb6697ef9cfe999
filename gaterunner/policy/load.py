"""From a workspace, a file and the operator's options to the effective Policy."""

from __future__ import annotations

import os
from collections.abc import Sequence

from gaterunner.errors import PolicyError
from gaterunner.util import paths, state, tables
from gaterunner.util.text import line, listed, quoted

from . import checkers, grants, keys, pins
from . import workspace as workspaces
from .model import FILE_NAME, GAPS, MODES, RUNNERS, Env, Fault, Gate, Limits, Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_BYTES = 1 << 20  # a thousand times a usual policy
_CHECKING_CODE = ("schema.py", "keys.py", "checkers.py", "model.py", "network.py")


def open_policy(
    folder: str | None = None,
    file: str | None = None,
    mode: str | None = None,
    runner: str | None = None,
    accept_gaps: Sequence[str] = (),
) -> Policy:
    """Find the workspace and load its policy, with the operator's options. Raises PolicyError."""
    state_folder = state.locate()
    return load(workspaces.find(folder, state_folder), state_folder, file, options(mode, runner, accept_gaps))


def options(mode: str | None, runner: str | None, accept_gaps: Sequence[str]) -> dict[str, Any]:
    """Check the operator's options, and return those that were given."""
    if isinstance(accept_gaps, str):
        raise PolicyError("BAD_POLICY", f"accept_gaps must be a list, such as [{quoted(accept_gaps)}]")
    asked = [("mode", mode, MODES), ("runner", runner, ("auto", *RUNNERS))]
    for name, value, known in asked + [("gap", gap, GAPS) for gap in accept_gaps]:
        if value is not None and value not in known:
            raise PolicyError("BAD_POLICY", f"{quoted(value)} is not a {name}; use one of: {', '.join(known)}")
    chosen = {"mode": mode, "runner": runner, "accept_gaps": tuple(accept_gaps)}
    return {name: value for name, value in chosen.items() if value}


def load(workspace: str, state_folder: str, named: str | None, overrides: dict[str, Any]) -> Policy:
    """Return the policy that runs are held to. Raises PolicyError if it is invalid, or not trusted for its grants."""
    file = locate(workspace, named)
    pin = pins.covering(state_folder, workspace, file)
    remedy = pins.REMEDY
    if pin and pin.workspace != workspace:
        remedy += f" (this folder is held to the pin of {pin.workspace}, as a worktree of it)"
    if pin and pin.present and not os.path.lexists(file):
        raise PolicyError("POLICY_UNTRUSTED", f"{file} was pinned and is gone; {remedy}")
    policy = parse(workspace, state_folder, named, overrides)
    if pin and pin.policy != pins.policy_digest(policy):
        raise PolicyError("POLICY_UNTRUSTED", f"{file} has changed since it was pinned; {remedy}")
    # A file reached through the workspace is the caller's to choose, wherever it lies.
    steps = paths.Route(file).passed()
    trusted = bool(pin) or not any(paths.within(step, workspace) and step != workspace for step in steps)
    if not trusted and (beyond := grants.beyond_defaults(policy)):
        raise PolicyError(
            "POLICY_UNTRUSTED",
            f"{file} lies in the workspace, where a caller can edit it, and grants more than the defaults: "
            f"{listed(beyond)}; review it and run `gaterunner trust`",
        )
    check_timeouts(policy)
    if pin:
        return under(pin, policy)._replace(trusted=True, pinned=True)
    return policy._replace(trusted=trusted)


def approved(pin: pins.Pin, like: Policy) -> Policy | None:
    """Return the policy whose text a pin keeps, for the workspace and the options of `like`. Raises PolicyError."""
    if pin.text is None:
        return None
    given = validate("the approved policy", pin.text.encode())
    policy = assemble(like.workspace, like.state, like.file, given, like.options)
    return under(pin, policy)._replace(trusted=True, pinned=True) if pins.policy_digest(policy) == pin.policy else None


def under(pin: pins.Pin, policy: Policy) -> Policy:
    """Return the policy with what a pin says of the workspace."""
    tracked = None if pin.tracked is None else tuple(pin.tracked)
    policy = policy._replace(tracked=tracked, alternates=tuple(pin.alternates))
    return policy._replace(home=pin.workspace, unsearched=tuple(pin.unsearched))


def locate(workspace: str, named: str | None) -> str:
    """Return the file's path, spelled one way, so that a pin is found however the file was named."""
    if named == "":  # an unset shell variable must not put the workspace's policy in place of the operator's
        raise PolicyError("BAD_POLICY", "the policy's path is empty; name a file")
    file = paths.absolute(named or FILE_NAME, workspace)
    for folder in reversed(paths.ancestors(file)):
        if paths.Route(folder).real == workspace:
            return os.path.join(workspace, paths.shown(file, folder))
    return file


def parse(workspace: str, state_folder: str, named: str | None, overrides: dict[str, Any]) -> Policy:
    """Return the policy as written, trusted or not."""
    file = locate(workspace, named)
    given = validate(file, read(file)) if named or os.path.lexists(file) else {}
    return assemble(workspace, state_folder, file, given, overrides)


def empty(workspace: str, state_folder: str) -> Policy:
    """Return the defaults alone, whatever the workspace holds."""
    return assemble(workspace, state_folder, os.path.join(workspace, FILE_NAME), {}, {})


def assemble(workspace: str, state_folder: str, file: str, given: dict[str, Any], overrides: dict[str, Any]) -> Policy:
    """Build a policy from the defaults, what the file says, and the operator's options, in rising order of rank."""
    merged = keys.fields(keys.POLICY, given | overrides)
    limits = keys.fields(keys.LIMITS, given.get("limits", {}))
    if "timeout_s" not in given.get("limits", {}):
        limits["timeout_s"] = min(limits["timeout_s"], limits["max_timeout_s"])
    merged |= {
        "accept_gaps": (*given.get("accept_gaps", ()), *overrides.get("accept_gaps", ())),
        "env": _env(given),
        "limits": Limits(**limits),
        "gates": {name: _gate(name, gate) for name, gate in given.get("gates", {}).items()},
    }
    return Policy(workspace, state_folder, file, given, overrides, home=workspace, **merged)


def check_timeouts(policy: Policy) -> None:
    most = policy.limits.max_timeout_s
    timeouts = {f"gates.{name}": gate.timeout_s for name, gate in policy.gates.items()}
    for table, seconds in {"limits": policy.limits.timeout_s, **timeouts}.items():
        if seconds and seconds > most:
            raise PolicyError(
                "BAD_POLICY",
                f"{policy.file}: {table}.timeout_s: {seconds:g} is above limits.max_timeout_s, {most:g}; "
                "lower the one or raise the other",
            )


def _env(table: dict[str, Any]) -> Env:
    return Env(**keys.fields(keys.ENV, table.get("env", {})))


def _gate(name: str, table: dict[str, Any]) -> Gate:
    faults = tuple(Fault(**keys.fields(keys.FAULT, fault)) for fault in table.get("faults", ()))
    return Gate(name, env=_env(table), faults=faults, **keys.fields(keys.GATE, table))


def read(file: str) -> bytes:
    """Read as much of a policy file as `validate` needs. Raises PolicyError."""
    try:
        with open(paths.open_regular(file), "rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise PolicyError("BAD_POLICY", f"{file}: cannot be read: {error.strerror}") from None


def validate(file: str, source: bytes) -> dict[str, Any]:
    """Check a policy file, and return it normalised for `assemble`. `file` is for messages. Raises PolicyError."""
    if len(source) > MAX_BYTES:
        raise PolicyError("BAD_POLICY", f"{file}: is larger than 1 MiB; a policy is a short text file")
    # The answer is kept on disk, for as long as neither the file nor the code that checks it changes.
    files = [os.path.join(os.path.dirname(__file__), name) for name in _CHECKING_CODE]
    files.append(os.path.join(tables.DATA, "policy", "syscalls.toml"))
    key = repr(list(map(paths.stamp, files))).encode() + source
    given = tables.cached("policy", key, lambda: _validated(file, source), slot=os.fsencode(file))
    try:
        os.fsencode(repr(given))
    except UnicodeEncodeError:
        raise PolicyError("BAD_POLICY", f"{file}: holds letters that this locale lacks; set LC_ALL=C.UTF-8") from None
    return given


def _validated(file: str, source: bytes) -> dict[str, Any]:
    from . import schema

    try:
        return schema.validate(schema.parse(source))
    except checkers.Invalid as error:
        raise PolicyError("BAD_POLICY", f"{file}: {line(str(error))}") from None
