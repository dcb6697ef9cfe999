"""The Plan: everything about one run that is decided before it starts. Both runners render it."""

from __future__ import annotations

import os

from gaterunner.errors import Refusal
from gaterunner.util import paths
from gaterunner.util.record import Record

from . import admit, environment, grants, pins, toolchains
from .access import Access, Guards, make_access, make_guards
from .judges import Judges
from .model import DANGER, WORKSPACE_WRITE, Call, Policy, Request
from .staging import IN_PLACE, Staging

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


class Plan(Record):
    policy: Policy
    call: Call
    access: Access
    guards: Guards
    interpreter: str
    env: dict[str, str]
    judges: Judges | None  # if a pin vouches for them
    stamps: dict[str, object]  # change when a host path in the view does
    staging: Staging = IN_PLACE


class Planner:
    """Plans calls under one policy. It remembers only what it can cheaply show to be unchanged."""

    def __init__(self, policy: Policy, environ: Mapping[str, str]) -> None:
        self.policy = policy
        self._environ = environ
        self._pin = pins.Checker(policy)
        self._tools: toolchains.Tools | None = None

    def tools(self) -> toolchains.Tools:
        if self._tools is None or not self._tools.is_current():
            policy = self.policy
            named = [name for name in policy.interpreters.values() if "/" in name and policy.trusted]
            programs = [paths.absolute(name, policy.workspace) for name in named]
            self._tools = toolchains.discover(policy.workspace, grants.untrusted(policy), self._environ, programs)
        return self._tools

    def outline(self, mode: str) -> Plan:
        """The plan that any script would get in this mode, for looking at. It cannot be run."""
        policy, tools = self.policy, self.tools()
        call = Call("", "", "", (), None, policy.workspace, mode, policy.limits.timeout_s)
        access = make_access(policy, mode, tools)
        env = environment.build(policy, call, tools, self._environ, policy.pinned)
        return Plan(policy, call, access, make_guards(policy, access, None, ()), "", env, None, tools.stamps)

    def plan(self, request: Request, staging: Staging = IN_PLACE) -> Plan:
        """Raises Refusal."""
        policy = self.policy
        if not os.access(policy.workspace, os.R_OK | os.X_OK):
            raise Refusal("BAD_REQUEST", f"the workspace {policy.workspace} is gone, or cannot be read")
        call = admit.admit(policy, request, source=staging.source)
        judges = None if staging.source else self._pin.check(named_gate=call.gate is not None)
        tools = self.tools()
        access = make_access(policy, call.mode, tools, call.gate)
        if access.connect:
            from . import network  # it imports re and ipaddress

            network.check(access.connect, grants.untrusted(policy))
        env = environment.build(policy, call, tools, self._environ, judges is not None)
        caches = judges.caches if judges else ()
        if caches and not _can_hide(caches, call, access):
            env["PYTHONPYCACHEPREFIX"] = environment.PRIVATE + "/cache/bytecode"
        guards = make_guards(policy, access, call, caches)
        program = environment.find_interpreter(call.interpreter, env["PATH"], access)
        _check_size([program, call.script, *call.argv, *env, *env.values()])
        return Plan(policy, call, access, guards, program, env, judges, tools.stamps, staging)


def _can_hide(caches: tuple[str, ...], call: Call, access: Access) -> bool:
    """Whether hiding is sure to keep planted bytecode from Python. If not, it must look elsewhere."""
    unsure = call.mode in (WORKSPACE_WRITE, DANGER) or any(paths.within_any(path, access.writable) for path in caches)
    return not (unsure or any(map(os.path.islink, caches)))


def _check_size(strings: list[str]) -> None:
    """The policy's limits on arguments multiply to more than exec takes."""
    most = os.sysconf("SC_ARG_MAX")
    if len(os.fsencode("".join(strings))) + 9 * len(strings) > most:  # each has a NUL and a pointer
        raise Refusal("ARGV_NOT_ALLOWED", f"the arguments together are more than this host's {most} bytes")
