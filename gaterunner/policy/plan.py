"""The plan: everything about one run that is decided before it starts. Both runners render it."""

from __future__ import annotations

import os
from collections.abc import Mapping

from gaterunner.errors import Refusal
from gaterunner.util import paths
from gaterunner.util.record import Record

from . import admit, environment, grants, managed_venv, pins, secrets, toolchains
from .access import Access, Guards, make_access, make_guards
from .judges import Judges
from .model import DANGER, READ_ONLY, SCRATCH, WORKSPACE_WRITE, Call, Policy, Request
from .staging import IN_PLACE, Staging

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .caches import Lasting

_USUAL = (".venv", "node_modules")  # as in dependencies.py, which a plain call does not import


class Plan(Record):
    policy: Policy
    call: Call
    access: Access
    guards: Guards
    interpreter: str
    env: dict[str, str]
    judges: Judges | None  # if a pin vouches for them
    stamps: dict[str, object]  # change when a host path that the gate can read does
    staging: Staging = IN_PLACE
    lent: dict[str, str] = {}  # noqa: RUF012  (never changed) the dependency folders that the main checkout lends
    lasting: Lasting | None = None  # the gate's cache and outputs

    @property
    def needs_copy(self) -> bool:
        """Return whether the gate needs a real copy, because neither the workspace nor an overlay would do."""
        mode, workspace = self.access.mode, self.access.workspace
        if mode not in (READ_ONLY, SCRATCH):
            return False
        # A link to the main checkout's .venv works as it is. Any other folder needs a place that we control.
        lacks = any(name != ".venv" or not os.path.islink(f"{workspace}/{name}") for name in self.lent)
        if lacks or self.staging.left_out or (self.lasting and self.lasting.outputs):
            return True
        # In a copy we choose the files' times, and know which files the gate started from.
        has_snapshot = self.staging.caches and self.lasting
        keeps = self.call.gate and self.call.gate.keep
        return mode == SCRATCH and bool(self.staging.alters_files or has_snapshot or keeps)


class Planner:
    """Plans calls under one policy. It remembers only what it can cheaply show to be unchanged."""

    def __init__(self, policy: Policy, environ: Mapping[str, str]) -> None:
        self.policy = policy
        self._environ = environ
        self._pin = pins.Checker(policy)
        # Worked out once, or a check of many gates would be quadratic.
        self._keeps_anything = any(gate.cache or gate.outputs for gate in policy.gates.values())
        scripts = (paths.absolute(gate.script, policy.workspace) for gate in policy.gates.values())
        self._scripts = [script for script in scripts if not paths.within(script, policy.workspace)]
        self._tools: toolchains.Tools | None = None

    def tools(self) -> toolchains.Tools:
        policy, venv = self.policy, managed_venv.of(self.policy, self._environ)
        if self._tools is None or self._tools.venv != venv or not self._tools.is_current():
            named = [name for name in policy.interpreters.values() if "/" in name and policy.trusted]
            programs = [paths.absolute(name, policy.workspace) for name in named]
            environ = dict(self._environ)
            if venv:  # as under `poetry run`
                environ["PATH"] = ":".join([venv + "/bin", *toolchains.search_path(environ)])
            found = toolchains.discover(policy.workspace, grants.untrusted(policy), environ, programs)
            self._tools = found._replace(venv=venv)
        return self._tools._replace(secrets=paths.outermost(self._tools.secrets + secrets.on_host()))

    def outline(self, mode: str) -> Plan:
        """Return the plan that any script would get in this mode, for looking at. It cannot be run."""
        policy = self.policy
        call = Call(
            script="",
            spelled="",
            interpreter="",
            argv=(),
            gate=None,
            cwd=policy.workspace,
            mode=mode,
            timeout_s=policy.limits.timeout_s,
        )
        return self._lay_out(call, None, IN_PLACE, self._lent(IN_PLACE))

    def plan(self, request: Request, staging: Staging = IN_PLACE) -> Plan:
        """Admit a request, and decide everything about its run. Raises Refusal."""
        policy = self.policy
        grants.refuse_new(policy.withheld.get(None))
        if not os.access(policy.workspace, os.R_OK | os.X_OK):
            raise Refusal("BAD_REQUEST", f"the workspace {policy.workspace} is gone, or cannot be read")
        lent = self._lent(staging)
        usual = {name: os.path.join(policy.workspace, name) for name in _USUAL} if staging.source else {}
        call = admit.admit(policy, request, staging.source, usual | lent)
        if staging.alters_files and call.mode != SCRATCH:
            raise Refusal("MODE_NOT_ALLOWED", f"only scratch mode can show other files, and this is {call.mode}")
        judges = None if staging.source else self._pin.check(named_gate=call.gate is not None)
        plan = self._lay_out(call, judges, staging, lent)
        if plan.access.connect:
            from . import network  # it imports re and ipaddress

            network.check(plan.access.connect, grants.untrusted(policy))
        program = environment.find_interpreter(call.interpreter, plan.env["PATH"], plan.access)
        _check_size([program, call.script, *call.argv, *plan.env, *plan.env.values()])
        return plan._replace(interpreter=program)

    def _lent(self, staging: Staging) -> dict[str, str]:
        policy = self.policy
        has_links = any(os.path.islink(os.path.join(policy.workspace, name)) for name in _USUAL)
        if not (staging.borrows and (has_links or policy.home != policy.workspace)):
            return {}
        from . import dependencies

        return dependencies.lent(policy)

    def _lay_out(self, call: Call, judges: Judges | None, staging: Staging, lent: dict[str, str]) -> Plan:
        policy, tools = self.policy, self.tools()
        access = make_access(policy, call.mode, tools, call.gate, also_read=[*self._scripts, *lent.values()])
        is_pinned = judges is not None if call.script else policy.pinned
        env = environment.build(policy, call, tools, self._environ, is_pinned)
        hidden = judges.caches if judges else ()
        if hidden and not _can_hide(hidden, call, access):
            env["PYTHONPYCACHEPREFIX"] = environment.PRIVATE + "/cache/bytecode"
        if lent or staging.source:
            from . import dependencies

            env = dependencies.adapt(env, call.mode, lent)
            hidden += tuple(dependencies.hidden(policy, lent))
            if staging.source:  # no digest of the dependencies covers these
                hidden += tuple(dependencies.written(dependencies.folders(policy)))
        lasting = None
        if call.gate and self._keeps_anything:
            from . import caches

            lasting = caches.lasting(policy, call.gate, call.mode)
            if lasting and lasting.cache:
                env = caches.environment(env, policy, call.gate, lasting.outputs)
        guards = make_guards(policy, access, call if call.script else None, hidden)
        return Plan(
            policy=policy,
            call=call,
            access=access,
            guards=guards,
            interpreter="",
            env=env,
            judges=judges,
            stamps=tools.stamps,
            staging=staging,
            lent=lent,
            lasting=lasting,
        )


def _can_hide(caches: tuple[str, ...], call: Call, access: Access) -> bool:
    """Return whether hiding is sure to keep planted bytecode from Python. If not, it must look elsewhere."""
    unsure = call.mode in (WORKSPACE_WRITE, DANGER) or any(paths.within_any(path, access.writable) for path in caches)
    return not (unsure or any(map(os.path.islink, caches)))


def _check_size(strings: list[str]) -> None:
    """Refuse more than exec takes. Arguments that each keep to the policy's limits can add up to that."""
    most = os.sysconf("SC_ARG_MAX")
    if len(os.fsencode("".join(strings))) + 9 * len(strings) > most:  # each has a NUL and a pointer
        raise Refusal("ARGV_NOT_ALLOWED", f"the arguments together are more than this host's {most} bytes")
