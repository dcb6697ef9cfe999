"""Keep a long-lived Runner or server in step with `trust`.

It moves to each policy that the operator pins, but takes no grant that it did not start with. An agent host has been
told what the server's tools can reach, and may have stopped asking its user on that word.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gaterunner.errors import PolicyError
from gaterunner.policy import grants, load, pins
from gaterunner.policy.model import Policy

from . import new_grants
from .core import Session


class Follower:
    """Lends out the session for the policy in force, from any thread. Calls under way keep the one that they have."""

    def __init__(self, policy: Policy) -> None:
        self.session = Session(policy)
        # Until it is trusted, a policy has none of the grants that it asks for.
        self._granted = policy if policy.trusted else load.empty(policy.workspace, policy.state)
        self._pin_stamps = pins.stamps(policy)
        self._loans: list[Session] = []
        self._lock = threading.Lock()
        self._is_closed = False

    @contextmanager
    def loan(self) -> Iterator[Session]:
        with self._lock:
            earlier = self.session
            if not self._is_closed:
                self._follow()
            self._loans.append(session := self.session)
        try:
            self._close_if_retired(earlier)
            yield session
        finally:
            self._loans.remove(session)
            self._close_if_retired(session)

    def _close_if_retired(self, session: Session) -> None:
        if session is not self.session and session not in self._loans:
            session.close()

    def _follow(self) -> None:
        kernel, old = self.session.kernel, self.session.policy
        stamps = pins.stamps(old)
        if stamps == self._pin_stamps:
            return
        if (new := self._pinned(old)) != old:
            self.session = Session(new, host=kernel.host, environ=kernel.environ)
        self._pin_stamps = stamps

    def _pinned(self, old: Policy) -> Policy:
        """Return the policy to go on with. With no usable pin that is the old one, and planning refuses its calls."""
        try:
            pin = pins.find(old)
            new = pin and load.approved(pin, old)
        except PolicyError:
            return old
        if not new:
            return old
        # A pin grants these two by itself. No gate depends on them as it does on a key, so they are only left out.
        new = new._replace(alternates=tuple(folder for folder in new.alternates if folder in self._granted.alternates))
        if (tracked := self._granted.tracked) is not None:
            new = new._replace(tracked=tuple(name for name in new.tracked or () if name in tracked))
        added = new_grants.added(self._granted, new)
        shared = grants.of_call(new, None)
        by_gate = {
            name: [grant for grant in grants.of_call(new, gate) if grant in added and grant not in shared]
            for name, gate in new.gates.items()
        }
        if set(added).difference(*by_gate.values()):
            return old._replace(withheld={None: added})
        return new._replace(withheld={name: own for name, own in by_gate.items() if own})

    def close(self) -> None:
        """Cancel the calls under way, and return when no process or file of theirs is left."""
        self._is_closed = True
        for session in {*self._loans, self.session}:
            session.close()


def refuse_new_grants_on_copies(policy: Policy) -> None:
    """Call this before `vet` and its like, which read the pin for themselves and run every gate. Raises Refusal."""
    on_copies = grants.every(grants.on_copies(policy))
    for gate, withheld in policy.withheld.items():
        grants.refuse_new([grant for grant in withheld if gate is None or grant in on_copies])
