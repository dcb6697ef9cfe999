"""The one door. Every service goes through it, and it holds what outlasts a call."""

from __future__ import annotations

import _thread
import os

from gaterunner.errors import Refusal
from gaterunner.kernel.call import Extras, Passage, blank, masked
from gaterunner.kernel.cancel import Cancel
from gaterunner.kernel.sandbox import host as hosts
from gaterunner.kernel.sandbox.pool import Pool
from gaterunner.policy import environment, grants, load, pins, workspace
from gaterunner.policy.model import Policy, Request
from gaterunner.policy.plan import Plan, Planner
from gaterunner.result import Result
from gaterunner.util import state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from gaterunner.kernel.sandbox.strategy import Strategy
    from gaterunner.ledger.entry import Entry
    from gaterunner.ledger.store import Ledger

__all__ = ["Cancel", "Extras", "Request", "Session", "open_policy", "unloaded"]


def open_policy(
    folder: str | None = None,
    file: str | None = None,
    mode: str | None = None,
    runner: str | None = None,
    accept_gaps: Sequence[str] = (),
) -> Policy:
    """The operator's choices as a Policy. Raises PolicyError."""
    state_folder = state.locate()
    return load.load(workspace.find(folder, state_folder), state_folder, file, load.options(mode, runner, accept_gaps))


class Session:
    """Runs calls under one policy, from any thread.

    `standby` keeps a sandbox prepared for the next call. `fork` is for a process with no other thread.
    Without `record`, calls are gaterunner's own, and stay out of the ledger.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        standby: bool = True,
        fork: bool = False,
        record: bool = True,
        host: hosts.Host | None = None,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        self.policy = policy
        self.environ = dict(os.environ if environ is None else environ)
        self.planner = Planner(policy, self.environ)
        self.untrusted = grants.untrusted(policy)
        self.pool = Pool(host or hosts.inspect(self.untrusted, self.environ), standby=standby, fork=fork)
        self.secrets = environment.secrets(policy, self.environ)
        self._record = record
        self._ledger: Ledger | None = None
        self._digest: str | None = None
        self._lock = _thread.allocate_lock()
        self._active: dict[Cancel, _thread.LockType] = {}
        self._closed = False

    def call(self, request: Request, cancel: Cancel | None = None, extras: Extras | None = None) -> Result:
        """Whatever the caller asks and the gate does, the answer is a Result."""
        if cancel is None:
            with Cancel() as cancel:
                return self.call(request, cancel, extras)
        done = _thread.allocate_lock()
        with done:
            with self._lock:
                if self._closed:
                    raise ValueError("this Runner is closed")
                self._active[cancel] = done
            try:
                return Passage(self, request, cancel, extras or Extras()).finish()
            finally:
                with self._lock:
                    del self._active[cancel]

    def refuse(self, request: Request, refusal: Refusal) -> Result:
        """The result, and the ledger's row, for a call that a service has turned away itself."""
        with Cancel() as cancel:
            return Passage(self, request, cancel, Extras()).finish(refusal)

    def masked(self, words: str) -> str:
        return masked(words, self.secrets)

    def rehearse(self, plan: Plan) -> Strategy:
        """Build the sandbox that a plan would get, and start nothing in it. Raises Refusal."""
        with Cancel() as cancel:
            handle, _ = self.pool.obtain(plan, cancel)
        handle.close()
        return handle.key.strategy

    def entry(self, tree: str | None) -> Entry | None:
        """The ledger's entry for one call. The first costs some imports."""
        if not self._record:
            return None
        from gaterunner.ledger.entry import Entry
        from gaterunner.ledger.store import Ledger

        with self._lock:
            self._ledger = self._ledger or Ledger(self.policy.state)
            self._digest = self._digest or pins.policy_digest(self.policy)
        return Entry(self._ledger, self.policy.workspace, self._digest, tree)

    def close(self) -> None:
        """Cancel the calls under way, and return when no process or file of theirs is left."""
        with self._lock:
            self._closed = True
            waiting = list(self._active.values())
            for cancel in self._active:
                cancel.set()
        for done in waiting:
            with done:
                pass
        self.pool.close()
        if self._ledger:
            self._ledger.close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def unloaded(refusal: Refusal, request: Request, folder: str | None) -> Result:
    """The result, and the ledger's row, for a call whose policy did not load."""
    from gaterunner.ledger.entry import Entry
    from gaterunner.ledger.store import Ledger

    # Without a policy there is no telling which of the environment's values would have been passed.
    secrets = environment.secret_values(os.environ, os.environ)
    result = blank(request, secrets)._replace(status=refusal.status, code=refusal.code, message=refusal.message)
    ledger = Ledger(state_folder := state.locate())
    try:
        where: str | None = workspace.find(folder, state_folder)
    except Refusal:
        where = None
    try:
        return Entry(ledger, where, None, None).end(result, {})
    finally:
        ledger.close()
