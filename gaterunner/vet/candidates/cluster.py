"""Handing candidates to a Dask cluster. Dask schedules them, and runs a lost worker's again elsewhere.

Each machine is first enrolled: it is told the approved tree, says which contents its own clone lacks, is sent
those, and shows that it can confine a gate. Candidates go only to enrolled machines. What runs there is remote.py.
"""

from __future__ import annotations

import ipaddress
import os
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel
from gaterunner.trees.snapshots import Files
from gaterunner.util import paths, text
from gaterunner.util.version import VERSION
from gaterunner.vet.approved_tree import ApprovedTree
from gaterunner.vet.verdict import Verdict

from . import cluster_worker
from .merge import Candidate, Delta

_CONNECT_S = 15
_POLL_S = 0.02
_SURVEY_S = 1  # between looks at which workers there are
_WAIT_FOR_WORKERS_S = 60
_STOP_S = 30
_QUEUED_PER_THREAD = 2  # keeps workers busy, and memory flat however many candidates wait


@dataclass(frozen=True)
class Cluster:
    address: str  # of its scheduler
    workspace: str | None = None  # where its machines have their clones, if not at this one's path
    allow_plain: bool = False  # whether it may be reached without TLS


def check_address(cluster: Cluster) -> None:
    """Refuse an unsafe address. No name but localhost is resolved: it could lead anywhere when it is dialled."""
    spelled = cluster.address if "://" in cluster.address else "tcp://" + cluster.address
    try:
        address = urlsplit(spelled)
        host, port = address.hostname, address.port
    except ValueError:
        host = port = None
    if not (host and port and address.scheme in ("tcp", "tls") and "@" not in address.netloc):
        raise Refusal("BAD_REQUEST", f"{text.quoted(cluster.address)} is no scheduler's address, as tls://HOST:8786 is")
    if address.scheme != "tls" and not (_is_loopback(host) or cluster.allow_plain):
        raise Refusal(
            "BAD_REQUEST",
            f"{text.line(cluster.address)} is not on loopback, and without TLS anyone on the way can read the code and "
            "forge verdicts; use a tls:// address, or give --no-tls",
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def vet(
    cluster: Cluster,
    approved: ApprovedTree,
    held: Files | None,
    waiting: list[Candidate],
    prepare: Callable[[Candidate], Delta | None],
    report: Callable[[str, Verdict | str], None],
    cancel: Cancel,
) -> None:
    """Vet the candidates on a cluster. `prepare` returns None for one that it has reported itself. Raises Refusal."""
    try:
        from distributed import Client
    except ImportError:
        raise Refusal("BAD_REQUEST", "--scheduler needs Dask; install gaterunner with its extra, [cluster]") from None
    try:
        address = cluster.address if "://" in cluster.address else "tcp://" + cluster.address
        client: Any = Client(address, timeout=_CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except Exception as error:  # Dask has no error of its own for a bad certificate, or a refused connection
        raise Refusal("INTERNAL", f"the scheduler {text.line(cluster.address)} cannot be reached: {error}") from None
    with client:
        dispatch = _Dispatch(client, _order(cluster, approved, held), approved, report)
        try:
            dispatch.run(deque(waiting), prepare, cancel)
        finally:
            dispatch.stop()


def _order(cluster: Cluster, approved: ApprovedTree, held: Files | None) -> cluster_worker.Order:
    policy = approved.policy
    assert approved.commit
    return cluster_worker.Order(
        name=os.urandom(8).hex(),
        version=VERSION,
        workspace=cluster.workspace or policy.workspace,
        policy_file=paths.shown(policy.file, policy.workspace),
        given=policy.given,
        options=policy.options,
        trusted=policy.trusted,
        commit=approved.commit,
        files=approved.files,
        held=held,
    )


class _Dispatch:
    def __init__(
        self,
        client: Any,
        order: cluster_worker.Order,
        approved: ApprovedTree,
        report: Callable[[str, Verdict | str], None],
    ) -> None:
        self._client, self._order, self._approved, self._report = client, order, approved, report
        self._enrolling: dict[str, Any] = {}  # each worker's future
        self._threads: dict[str, int] = {}  # of each enrolled worker
        self._unable: dict[str, str] = {}  # each with why
        self._running: dict[
            Any, tuple[cluster_worker.Job, set[str]]
        ] = {}  # by future, with the workers that may run it
        self._present: dict[str, Any] = {}

    def run(self, waiting: deque[Candidate], prepare: Callable[[Candidate], Delta | None], cancel: Cancel) -> None:
        again: deque[cluster_worker.Job] = deque()
        surveyed_at, staffed_at = 0.0, time.monotonic()
        while waiting or again or self._running:
            cancel.check()
            if time.monotonic() - surveyed_at > _SURVEY_S:
                self._survey(again)
                surveyed_at = time.monotonic()
            self._advance_enrolments()
            if self._threads or self._enrolling:
                staffed_at = time.monotonic()
            elif (
                self._unable.keys() >= self._present.keys() > set()
                or time.monotonic() - staffed_at > _WAIT_FOR_WORKERS_S
            ):
                reasons = text.listed([f"{worker}: {why}" for worker, why in self._unable.items()], 3)
                raise Refusal("SANDBOX_UNAVAILABLE", f"no worker of the cluster can vet: {reasons or 'it has none'}")
            self._collect()
            if len(self._running) >= _QUEUED_PER_THREAD * sum(self._threads.values()) or not (again or waiting):
                time.sleep(_POLL_S)
            elif again:
                self._submit(again.popleft())
            elif delta := prepare(candidate := waiting.popleft()):
                self._submit(cluster_worker.Job(candidate.name, delta, self._contents(delta.written)))

    def _contents(self, files: Files) -> list[bytes]:
        return [self._approved.contents.read(digest) for digest in {entry.digest for entry in files.values()}]

    def _survey(self, again: deque[cluster_worker.Job]) -> None:
        if self._client.status != "running":
            raise Refusal("INTERNAL", "the connection to the scheduler was lost")
        self._present = self._client.scheduler_info(n_workers=-1)["workers"]
        for known in (self._threads, self._enrolling):
            for worker in known.keys() - self._present.keys():
                del known[worker]
        for worker in self._present.keys() - {*self._threads, *self._enrolling, *self._unable}:
            self._enrolling[worker] = self._on([worker], cluster_worker.enrol, self._order)
        # Dask would keep a candidate for ever if all the workers that may run it are gone.
        for future, (job, allowed) in list(self._running.items()):
            if allowed.isdisjoint(self._present) and not future.done():
                future.cancel()
                del self._running[future]
                again.append(job)
        self._tell_all(cluster_worker.renew)

    def _advance_enrolments(self) -> None:
        for worker, future in list(self._enrolling.items()):
            if not future.done():
                continue
            del self._enrolling[worker]
            answer = _answer(future)
            if isinstance(answer, str):
                self._unable[worker] = answer
            elif answer:  # the digests that it lacks
                contents = [self._approved.contents.read(digest) for digest in answer]
                self._enrolling[worker] = self._on(
                    [worker], cluster_worker.supply, self._order.name, cluster_worker.Parcel(contents)
                )
            else:
                self._threads[worker] = self._present[worker]["nthreads"]

    def _submit(self, job: cluster_worker.Job) -> None:
        self._running[self._on(list(self._threads), cluster_worker.vet, self._order.name, job)] = (
            job,
            set(self._threads),
        )

    def _collect(self) -> None:
        for future in [future for future in self._running if future.done()]:
            self._report(self._running.pop(future)[0].name, _answer(future))

    def _on(self, workers: list[str], task: Callable[..., Any], *arguments: object) -> Any:
        return self._client.submit(task, *arguments, workers=workers, pure=False)

    def _tell_all(self, task: Callable[[str], Any]) -> dict[str, Any]:
        """Call every worker at once, beside its tasks. One that is lost meanwhile is no error."""
        told: dict[str, Any] = self._client.run(task, self._order.name, on_error="ignore")
        return told

    def stop(self) -> None:
        """Cancelling a future does not stop its task, so each worker is told to kill its gates, and is waited for."""
        if self._client.status != "running":
            return  # the workers' leases will lapse
        self._client.cancel([*self._running, *self._enrolling.values()])
        deadline = time.monotonic() + _STOP_S
        while not all(self._tell_all(cluster_worker.dismiss).values()) and time.monotonic() < deadline:
            time.sleep(_POLL_S)


def _answer(future: Any) -> Any:
    """Return what a task returned, or why it did not."""
    try:
        return future.result()
    except Exception as error:  # whatever was raised there, or Dask's word that it killed too many workers
        return text.line(f"{type(error).__name__}: {error}")[:400]
