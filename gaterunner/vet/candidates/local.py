"""Vetting candidates on this machine, whether it is the operator's or one of a cluster."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gaterunner.kernel import Cancel
from gaterunner.ledger.spans import Span
from gaterunner.trees.snapshots import Files
from gaterunner.util import text
from gaterunner.vet.approved_tree import ApprovedTree
from gaterunner.vet.findings import Kind
from gaterunner.vet.runs.executor import Executor
from gaterunner.vet.verdict import Finding, Verdict, conclude
from gaterunner.vet.vetter import Vetter

from .merge import Delta


class Machine:
    """For any number of threads. Executors are kept from one candidate to the next, so that little is copied."""

    def __init__(self, approved: ApprovedTree, held: Files | None, folder: str) -> None:
        self._resources = ExitStack()
        self._lock = threading.Lock()
        self._idle: list[Executor] = []
        self._cancels: list[Cancel] = []
        self.is_cancelled = False
        self.vetter = Vetter(approved, folder, self._new_cancel(), held)

    def _new_cancel(self) -> Cancel:
        with self._lock:
            self._cancels.append(cancel := self._resources.enter_context(Cancel()))
            if self.is_cancelled:
                cancel.set()
        return cancel

    @contextmanager
    def executor(self) -> Iterator[Executor]:
        """Lend an executor that no other thread has. After an error it is dropped, as it may hold half of a tree."""
        with self._lock:
            executor = self._idle.pop() if self._idle else None
        if executor is None:
            opened = self.vetter.executor(self._new_cancel())
            with self._lock:
                executor = self._resources.enter_context(opened)
        yield executor
        with self._lock:
            self._idle.append(executor)

    def vet(self, executor: Executor, name: str, delta: Delta, parent: Span | None = None) -> Verdict:
        """Vet one candidate on this executor. Raises Refusal."""
        files = self.vetter.approved.files
        title = executor.session.kernel.masked(f"vet {name}")
        with parent.child(title) if parent else executor.session.span(title, trial=True) as span:
            verdict = self.vetter.vet(executor, delta.onto(files), span, jobs=1).verdict
        if not (left_out := delta.left_out(files)):
            return verdict
        names = [text.line(executor.session.kernel.masked(path)) for path in left_out]
        message = f"it adds or edits {text.listed(names, 3)}, but gates get no candidate's dependencies or caches"
        finding = Finding(Kind.ENVIRONMENT_CHANGED, "review", message, path=names[0])
        whole = conclude([*verdict.findings, finding], verdict.notes)
        return verdict._replace(ok=whole.ok, verdict=whole.verdict, findings=whole.findings)

    def cancel(self) -> None:
        with self._lock:
            self.is_cancelled = True
            for cancel in self._cancels:
                cancel.set()

    def close(self) -> None:
        """Free the executors. No thread may still be vetting."""
        with self._lock:
            self._cancels.clear()
        self._resources.close()
