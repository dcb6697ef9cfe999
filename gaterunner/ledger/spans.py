"""Spans: the checks and vets that runs belong to, and their steps. `log --export` draws them as a trace.

A span is a timing, not evidence, so it lies in a table of its own, outside the chain of hashes. Each run's rows,
which are in the chain, name its span.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Self

from .store import Ledger, LedgerError

_LONGEST_NAME = 200


class Span:
    """A stretch of work, which lasts as long as its `with` block. Any thread and any session may use it::

        with session.span("vet", trial=True) as vet, vet.child("twins") as step:
            session.run(request, span=step)

    The runs under a `trial` span are not on the workspace as it stands, or fail on purpose. They are recorded,
    but count towards no gate's pass rate or flakiness. Without `open_ledger`, nothing is recorded.
    """

    def __init__(
        self,
        open_ledger: Callable[[], Ledger] | None,
        workspace: str,
        name: str,
        *,
        trial: bool = False,
        parent: str | None = None,
    ) -> None:
        self.id = os.urandom(8).hex()
        self.trial = trial
        self._open_ledger = open_ledger
        self._workspace = workspace
        self._name = name[:_LONGEST_NAME]
        self._parent = parent
        self._started = 0.0

    def child(self, name: str) -> Span:
        """Return a span for one step of this work. Its name goes into traces, so it must hold no secret."""
        return Span(self._open_ledger, self._workspace, name, trial=self.trial, parent=self.id)

    def __enter__(self) -> Self:
        self._started = time.time()
        self._record(ended=None)  # now too, so that the runs keep their span if gaterunner is killed
        return self

    def __exit__(self, *_: object) -> None:
        self._record(ended=time.time())

    def _record(self, ended: float | None) -> None:
        if not self._open_ledger:
            return
        try:
            self._open_ledger().put_span(self.id, self._parent, self._name, self._workspace, self._started, ended)
        except LedgerError:
            pass  # each run's result says that the ledger could not be written
