"""A Session: a kernel and its ledger, under one policy. Every service runs its gates through one."""

from __future__ import annotations

import _thread  # importing threading would cost `gaterunner run` about 1 ms
import os

from gaterunner.diagnose.hints import Hints
from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel, Host, Kernel, Observer, Run
from gaterunner.ledger.entry import Entry
from gaterunner.policy import environment, pins, workspace
from gaterunner.policy.model import Policy, Request
from gaterunner.policy.staging import IN_PLACE, Staging
from gaterunner.result import Result
from gaterunner.util import state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from gaterunner.ledger.store import Ledger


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
        host: Host | None = None,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        self.policy = policy
        self.kernel = Kernel(policy, os.environ if environ is None else environ, standby=standby, fork=fork, host=host)
        self._record = record
        self._opened: tuple[Ledger, str] | None = None
        self._lock = _thread.allocate_lock()

    def call(
        self,
        request: Request,
        cancel: Cancel | None = None,
        observers: Sequence[Observer] = (),
        *,
        staging: Staging = IN_PLACE,
        tree: str | None = None,
    ) -> Result:
        """Whatever the caller asks and the gate does, the answer is a Result.

        `tree` is the workspace's digest, for the ledger.
        """
        if cancel is None:
            with Cancel() as cancel:
                return self.call(request, cancel, observers, staging=staging, tree=tree)
        everyone = [*observers, Hints(), *self._entry(tree)]
        return self.kernel.call(request, cancel, everyone, staging=staging, collect=self._collect)

    def _collect(self, run: Run, result: Result) -> Result:
        """Take what the gate left for us, while its sandbox still stands."""
        return result

    def refuse(self, request: Request, refusal: Refusal) -> Result:
        """The result, and the ledger's row, for a call that a service has turned away itself."""
        return self.kernel.refuse(request, refusal, self._entry(None))

    def _entry(self, tree: str | None) -> list[Observer]:
        if not self._record:
            return []
        return [Entry(self._open_ledger, self.policy.workspace, tree)]

    def _open_ledger(self) -> tuple[Ledger, str]:
        """The ledger, and the policy's digest. The first call costs some imports."""
        from gaterunner.ledger.store import Ledger

        with self._lock:
            if not self._opened:
                self._opened = Ledger(self.policy.state), pins.policy_digest(self.policy)
            return self._opened

    def close(self) -> None:
        """Cancel the calls under way, and return when no process or file of theirs is left."""
        self.kernel.close()
        if self._opened:
            self._opened[0].close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def unloaded(refusal: Refusal, request: Request, folder: str | None) -> Result:
    """The result, and the ledger's row, for a call whose policy did not load."""
    from gaterunner.ledger.store import Ledger

    # Without a policy there is no telling which of the environment's values would have been passed.
    secrets = environment.secret_values(os.environ, os.environ)
    ledger = Ledger(state_folder := state.locate())
    try:
        where: str | None = workspace.find(folder, state_folder)
    except Refusal:
        where = None
    try:
        return Kernel.turn_away(request, refusal, secrets, [Entry(lambda: (ledger, None), where, None)])
    finally:
        ledger.close()
