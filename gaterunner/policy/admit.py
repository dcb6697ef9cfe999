"""Admission: a request becomes a Call, or is refused before anything starts."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence

from gaterunner.errors import Refusal
from gaterunner.util import paths
from gaterunner.util.text import listed, quoted

from . import grants
from .model import MODES, Call, Gate, Policy, Request, wider

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Locate = Callable[[str], str]

_PATH_MAX = 4096


def admit(
    policy: Policy, request: Request, source: str | None = None, borrowed: Mapping[str, str] | None = None
) -> Call:
    """Check a request, or raise Refusal. The Call's paths are the workspace's, as the gate will see them.

    They are looked up in `source`, if the gate is to find that folder's content as the workspace. `borrowed` maps
    each folder of the workspace that the gate finds filled from elsewhere to where its content lies.
    """
    locate = _locator(policy.workspace, source, borrowed or {})
    gate = _gate(policy, request)
    _check_grants(policy, gate)
    argv = _argv(policy, gate, request.argv)
    mode = _mode(policy, gate, request.mode)
    timeout_s = _timeout(policy, gate, request.timeout_s)
    cwd = _cwd(policy, request.cwd, locate)
    if gate:
        spelled = paths.absolute(gate.script, policy.workspace)
    else:
        spelled = os.path.join(policy.workspace, _path("script", request.script))
    script = _script(policy, gate, spelled, locate)
    return Call(
        script=script,
        spelled=spelled,
        interpreter=_interpreter(policy, script),
        argv=argv,
        gate=gate,
        cwd=cwd,
        mode=mode,
        timeout_s=timeout_s,
    )


def _locator(workspace: str, source: str | None, borrowed: Mapping[str, str]) -> Locate:
    def locate(path: str) -> str:
        for name, real in borrowed.items():
            folder = os.path.join(workspace, name)
            if paths.within(path, folder):
                return paths.moved(path, folder, real)
        return paths.moved(path, workspace, source or workspace)

    return locate if source or borrowed else str


def _check_grants(policy: Policy, gate: Gate | None) -> None:
    grants.refuse_new(policy.withheld.get(gate.name) if gate else None)
    if not policy.trusted and (used := grants.of_call(policy, gate)):
        raise Refusal(
            "POLICY_UNTRUSTED",
            f"{policy.file} lies in the workspace, where a caller can edit it, and grants this call {listed(used)}; "
            "review it and run `gaterunner trust`",
        )


def roots(policy: Policy, locate: Locate = str) -> list[str]:
    """Return the real folders in which scripts may live."""
    entries = ["." if root == "workspace" else root for root in policy.roots]
    return [real for entry in entries if (real := resolve(entry, policy.workspace, locate))]


def resolve(entry: str, workspace: str, locate: Locate = str) -> str | None:
    """Return where a policy's path leads, unless a link that a caller could plant takes it out of the workspace."""
    route = paths.Route(paths.absolute(entry, workspace), locate)
    return None if route.has_link_in([workspace]) and not paths.within(route.real, workspace) else route.real


def ceiling(policy: Policy, gate: Gate | None) -> str:
    """Return the widest mode that a caller can have, which is also the one it gets by default."""
    if not (gate and gate.mode) or ("mode" in policy.options and wider(gate.mode, policy.mode)):
        return policy.mode
    return gate.mode


def _bad(message: str) -> Refusal:
    return Refusal("BAD_REQUEST", message)


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise _bad(f"{name} must be a string, not {quoted(value)}")
    try:
        if b"\0" not in os.fsencode(value):
            return value
    except UnicodeEncodeError:
        pass
    raise _bad(f"{name} holds a NUL or a lone surrogate, which no program can be given")


def _path(name: str, value: Any) -> str:
    path = _text(name, os.fspath(value) if isinstance(value, os.PathLike) else value)
    if not 0 < len(path) < _PATH_MAX:
        raise _bad(f"{name} must be a path of 1 to {_PATH_MAX - 1} characters")
    return path


def _offer(policy: Policy) -> str:
    return f"named gates: {listed(list(policy.gates), 20)}" if policy.gates else "the policy names no gates"


def _gate(policy: Policy, request: Request) -> Gate | None:
    if (request.script is None) == (request.gate is None):
        raise _bad(f"give either a script or a gate, and not both; {_offer(policy)}")
    if request.gate is None:
        return None
    if _text("gate", request.gate) not in policy.gates:
        raise _bad(f"no gate is named {quoted(request.gate)}; {_offer(policy)}")
    return policy.gates[request.gate]


def _argv(policy: Policy, gate: Gate | None, extra: Any) -> tuple[str, ...]:
    if not isinstance(extra, list | tuple):
        raise _bad(f'argv must be a list with one string for each argument, such as ["-q", "-x"], not {quoted(extra)}')
    argv, limits = (*(gate.argv if gate else ()), *extra), policy.limits
    if len(argv) > limits.max_args:
        raise Refusal("ARGV_NOT_ALLOWED", f"{len(argv)} arguments; at most {limits.max_args} are allowed")
    for argument in argv:
        if len(_text("an argument", argument)) > limits.max_arg_chars:
            raise Refusal(
                "ARGV_NOT_ALLOWED",
                f"an argument has {len(argument)} characters; at most {limits.max_arg_chars} are allowed",
            )
    if gate and extra and (objection := _objection(gate, extra)):
        raise Refusal("ARGV_NOT_ALLOWED", objection)
    return argv


def accepts(gate: Gate, extra: Sequence[str]) -> bool:
    """Return whether a gate's `allow_args` let a caller add these arguments."""
    return _objection(gate, extra) is None


def _objection(gate: Gate, extra: Sequence[str]) -> str | None:
    from gaterunner.util import patterns  # imports re, which a call with no arguments does without

    try:
        argument = patterns.first_unmatched(gate.allow_args, extra)
    except patterns.TooSlow as error:
        return f"gate {gate.name} could not match its allow_args against {quoted(extra)}: {error}"
    if argument is None:
        return None
    objection = f"gate {gate.name} does not take the argument {quoted(argument)}"
    return objection if gate.allow_args else objection + "; it takes none"  # otherwise the session adds examples


def _mode(policy: Policy, gate: Gate | None, asked: Any) -> str:
    widest = ceiling(policy, gate)
    if asked is None:
        return widest
    allowed = ", ".join(mode for mode in MODES if not wider(mode, widest))
    if _text("mode", asked) not in MODES:
        raise _bad(f"{quoted(asked)} is not a mode; use one of: {allowed}")
    if wider(asked, widest):
        raise Refusal("MODE_NOT_ALLOWED", f"only the operator can widen the mode to {asked}; use one of: {allowed}")
    return MODES[MODES.index(asked)]  # plain text, even if an enum's member was given


def _timeout(policy: Policy, gate: Gate | None, asked: Any) -> float:
    if asked is None:
        return (gate and gate.timeout_s) or policy.limits.timeout_s
    most = policy.limits.max_timeout_s
    if isinstance(asked, bool) or not isinstance(asked, int | float) or not 0 < asked <= most:
        raise _bad(f"timeout_s must be a number above 0 and at most {most:g}")
    return asked


def _cwd(policy: Policy, asked: Any, locate: Locate) -> str:
    if asked is None:
        return policy.workspace
    route = paths.Route(os.path.join(policy.workspace, _path("cwd", asked)), locate)
    # Past a part that is missing, a route follows no more links.
    if not (route.exists and paths.within(route.real, policy.workspace) and os.path.isdir(locate(route.real))):
        raise _bad(f"cwd must be a folder in the workspace, and {quoted(os.fspath(asked))} is not")
    return route.real


def _script(policy: Policy, gate: Gate | None, spelled: str, locate: Locate) -> str:
    route, workspace = paths.Route(spelled, locate), policy.workspace
    name = quoted(paths.shown(spelled, workspace))
    allowed = roots(policy, locate)
    # Roots come before existence, so that a refusal tells nothing about files outside them.
    if not (paths.within_any(route.real, allowed) or (gate and resolve(gate.script, workspace, locate))):
        where = listed([paths.shown(root, workspace) for root in allowed])
        rule = f"scripts must really lie in: {where}" if allowed else f"only named gates may run; {_offer(policy)}"
        raise Refusal("OUTSIDE_ROOTS", f"{name} is outside the roots; {rule}")
    # A route takes "file/" and "file/../file" for the file, which Linux does not.
    if route.exists and os.path.isfile(spelled if locate is str else locate(route.real)):
        return route.real
    if gate:
        raise Refusal("SCRIPT_NOT_FOUND", f"{name}, the policy's gates.{gate.name}.script, is not a file")
    raise Refusal(
        "SCRIPT_NOT_FOUND",
        f"{name} is not a file in the workspace; give the path of a script ({listed(list(policy.interpreters))}), "
        f"not a command line, and put its arguments in argv; {_offer(policy)}",
    )


def _interpreter(policy: Policy, script: str) -> str:
    extension = os.path.splitext(script)[1]
    if extension not in policy.interpreters:
        name, known = quoted(paths.shown(script, policy.workspace)), listed(list(policy.interpreters))
        raise Refusal("EXTENSION_NOT_ALLOWED", f"{name} cannot be run; allowed extensions: {known or 'none'}")
    return policy.interpreters[extension]
