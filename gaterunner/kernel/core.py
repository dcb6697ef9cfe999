"""The Kernel: what outlasts a call. That is the planner, the pool of sandboxes, and the list of calls under way."""

from __future__ import annotations

import os
import threading

from gaterunner.errors import Refusal
from gaterunner.policy import environment, grants
from gaterunner.policy.model import Policy, Request
from gaterunner.policy.plan import Plan, Planner
from gaterunner.policy.staging import IN_PLACE, Staging
from gaterunner.result import Result

from .call import ActiveCall, masked
from .cancel import Cancel
from .observer import Observer, Observers, Run
from .sandbox import host as hosts
from .sandbox.choose import Chooser
from .sandbox.standby import Pool
from .sandbox.strategy import Strategy
from .supervise import cgroup

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from .sandbox.supply import Supplier


class Kernel:
    """Runs calls under one policy, from any thread.

    `supplier` makes the copies and caches that runs need. `standby` keeps a sandbox prepared for the next call.
    `fork` starts the launcher faster, and is only for a process with no other thread.
    """

    def __init__(
        self,
        policy: Policy,
        environ: Mapping[str, str],
        supplier: Supplier,
        *,
        standby: bool = True,
        fork: bool = False,
        host: hosts.Host | None = None,
    ) -> None:
        self.policy = policy
        self.environ = dict(environ)
        self.planner = Planner(policy, self.environ)
        self.untrusted = grants.untrusted(policy)
        self.host = host or hosts.inspect(self.untrusted, self.environ)
        self._cgroups = cgroup.delegated(self.environ)
        self.pool = Pool(self.host, standby=standby, fork=fork)
        self._chooser = Chooser(self.pool, supplier)
        self.secrets = environment.secrets(policy, self.environ)
        self._closed = False
        self._start_in_this_process()

    def _start_in_this_process(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._active: dict[threading.Lock, Cancel] = {}  # each call holds its lock until it is over

    def _notice_a_fork(self) -> None:
        """Forget the calls under way if this is a fork of the host program. Their threads are in the parent."""
        if self._pid != os.getpid():
            self._start_in_this_process()

    def call(
        self,
        request: Request,
        cancel: Cancel,
        observers: Sequence[Observer] = (),
        *,
        staging: Staging = IN_PLACE,
        collect: Callable[[Run, Result], Result] | None = None,
    ) -> Result:
        """Make one call. Whatever the caller asks and the gate does, the answer is a Result.

        `collect` reads what the gate left, such as its report, before the sandbox is taken down, and returns
        the final result. Unlike an observer it is part of the verdict: if it raises, the call is an error.
        """
        self._notice_a_fork()
        done = threading.Lock()
        with done:
            with self._lock:
                if self._closed:
                    raise ValueError("this Runner is closed")
                self._active[done] = cancel
            try:
                call = ActiveCall(request, cancel, Observers(observers), self.secrets)
                return call.run(self.planner, self._chooser, staging, collect, self._cgroups)
            finally:
                with self._lock:
                    del self._active[done]

    def refuse(self, request: Request, refusal: Refusal, observers: Sequence[Observer] = ()) -> Result:
        """Return the result of a call that a service has turned away itself."""
        return self.turn_away(request, refusal, self.secrets, observers)

    @staticmethod
    def turn_away(
        request: Request, refusal: Refusal, secrets: tuple[str, ...], observers: Sequence[Observer]
    ) -> Result:
        """Do what `refuse` does, where no policy has loaded and so there is no kernel."""
        with Cancel() as cancel:
            return ActiveCall(request, cancel, Observers(observers), secrets).refuse(refusal)

    def masked(self, words: str) -> str:
        return masked(words, self.secrets)

    def helper(self, name: str) -> str | None:
        """Find a program that will run outside the sandbox, such as strace. No caller can have planted it."""
        return hosts.helper(name, self.untrusted, self.environ)

    def rehearse(self, plan: Plan) -> Strategy:
        """Build the sandbox that a plan would get, and start nothing in it. Raises Refusal."""
        with Cancel() as cancel:
            handle = self._chooser.obtain(plan, cancel)
        handle.close()
        return handle.key.strategy

    def close(self) -> None:
        """Cancel the calls under way, and return when no process or file of theirs is left."""
        self._notice_a_fork()
        with self._lock:
            self._closed = True
            waiting = list(self._active)
            for cancel in self._active.values():
                cancel.set()
        for done in waiting:
            with done:
                pass
        self.pool.close()
