"""The library: `Runner` and `run`."""

from __future__ import annotations

import os

from gaterunner.kernel import Cancel
from gaterunner.policy.load import open_policy
from gaterunner.policy.model import Policy, Request
from gaterunner.session.core import Session, unloaded
from gaterunner.session.follower import Follower, refuse_new_grants_on_copies
from gaterunner.util.record import LazyModule, Record
from gaterunner.vet.faults.outcome import Falsification
from gaterunner.vet.verdict import Verdict, Verdicts

from .errors import PolicyError
from .result import Result

TYPE_CHECKING = False  # importing typing would cost `gaterunner run` 2.6 ms
if TYPE_CHECKING:
    import typing
    from collections import abc

    T = typing.TypeVar("T")
else:
    globals().update(typing=LazyModule("typing"), abc=LazyModule("collections.abc"))

Path = str | os.PathLike[str]


class Check(Record):
    """The outcome of running named gates together.

    Attributes:
        ok: Whether every one passed.
        gates: The result of each that ran, in the policy's order.
        skipped: The others that were asked for, each with the reason.
        repeat: For each that did not pass, the command that runs it again.
        notes: What decides nothing.
        changed_tests: The approved tests that have been edited or deleted.
    """

    ok: bool
    gates: dict[str, Result]
    skipped: dict[str, str]
    repeat: dict[str, str]
    notes: list[str]
    changed_tests: list[str]

    def to_dict(self) -> dict[str, typing.Any]:
        """What `gaterunner check --json` prints."""
        return vars(self) | {"gates": {name: result.to_dict() for name, result in self.gates.items()}}


class Runner:
    """Runs many gates under one policy, from any thread.

    These arguments are the operator's. `workspace` is found from the current folder if it is not given.
    `policy` is a path from the workspace. `mode` and `runner` replace the policy's, and `accept_gaps` adds
    to it. The environment is read once, here. So is the policy, until the operator runs `trust` again: the Runner
    then follows, but takes no new grant.

    Between calls a Runner keeps an idle helper process and a prepared sandbox: close it, or use `with`.

    Raises PolicyError if the policy does not load.
    """

    def __init__(
        self,
        workspace: Path | None = None,
        policy: Path | None = None,
        mode: str | None = None,
        *,
        runner: str | None = None,
        accept_gaps: abc.Sequence[str] = (),
    ) -> None:
        self._is_closed = False
        self._under_way: dict[Cancel, tuple[int, abc.Callable[[], object]]] = {}
        self._follower = Follower(open_policy(_text(workspace), _text(policy), mode, runner, accept_gaps))

    def run(
        self,
        script: Path | None = None,
        argv: abc.Sequence[str] = (),
        *,
        gate: str | None = None,
        cwd: Path | None = None,
        mode: str | None = None,
        timeout_s: float | None = None,
    ) -> Result:
        """Run a script, or a named gate, and return when nothing is left of it.

        These arguments are the caller's, and may come unchecked from an agent: none can widen anything.
        Refusals, time-outs and an unavailable sandbox are results, not exceptions.
        """
        with self._follower.loan() as session:
            return session.run(Request(script, argv, gate, cwd, mode, timeout_s)).result

    async def arun(
        self,
        script: Path | None = None,
        argv: abc.Sequence[str] = (),
        *,
        gate: str | None = None,
        cwd: Path | None = None,
        mode: str | None = None,
        timeout_s: float | None = None,
    ) -> Result:
        """`run`, under trio or asyncio. If the task is cancelled, the gate is gone before that is raised."""
        from gaterunner.session.aio import cancellable

        request = Request(script, argv, gate, cwd, mode, timeout_s)
        with self._follower.loan() as session:
            return await cancellable(lambda cancel: session.run(request, cancel).result)

    def check(self, gates: abc.Sequence[str] | None = None, *, jobs: int | None = None) -> Check:
        """Run these named gates with their needs, or all but the manual ones, `jobs` at a time.

        Raises Refusal for a name that the policy lacks, or if it names no gates.
        """
        from gaterunner.gates.check import check
        from gaterunner.session.blocking import wait_for
        from gaterunner.trees.tree import fingerprint

        def work(cancel: Cancel) -> Check:
            tree = fingerprint(session)
            report = wait_for(lambda: check(session, gates, jobs=jobs, tree=tree), cancel)
            return Check(report.ok, report.gates, report.skipped, report.repeat, report.notes, report.changed_tests)

        with self._follower.loan() as session:
            return self._until_closed(work)

    if TYPE_CHECKING:

        @typing.overload
        def vet(
            self, against: str | None = None, *, held_out: Path | None = None, jobs: int | None = None
        ) -> Verdict: ...

        @typing.overload
        def vet(
            self,
            against: str,
            branches: abc.Sequence[str] = (),
            *,
            patches: abc.Sequence[Path] = (),
            held_out: Path | None = None,
            jobs: int | None = None,
            scheduler: str | None = None,
        ) -> Verdicts: ...

    def vet(
        self,
        against: str | None = None,
        branches: abc.Sequence[str] = (),
        *,
        patches: abc.Sequence[Path] = (),
        held_out: Path | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> Verdict | Verdicts:
        """Should the workspace's change be accepted? With `branches` or `patches`: should each of those?

        These arguments are the operator's, as on the command line. Without `against`, what is approved is the
        tree at the last `trust`. Raises Refusal if nothing is approved, or if the gates could not be run.
        """
        from gaterunner.vet import workspace
        from gaterunner.vet.approved_tree import Setting
        from gaterunner.vet.candidates import batch
        from gaterunner.vet.candidates.cluster import Cluster
        from gaterunner.vet.candidates.merge import Candidate

        if isinstance(branches, str) or isinstance(patches, str | os.PathLike):
            raise TypeError("branches and patches must be lists")
        setting = Setting.of(self._policy_for_copies())
        folder = None if held_out is None else os.path.abspath(held_out)
        candidates = [Candidate("branch", name) for name in branches]
        candidates += [Candidate("patch", os.fspath(file)) for file in patches]
        if not candidates:
            question = workspace.Question(against=against, held_out=folder, jobs=jobs)
            return self._until_closed(lambda cancel: workspace.vet(setting, question, cancel).verdict)
        if against is None:
            raise TypeError("branches and patches need `against`, the commit to put them onto")
        wanted = batch.Batch(against, candidates, folder, jobs, Cluster(scheduler) if scheduler else None)
        tally = batch.Tally(wanted)
        self._until_closed(lambda cancel: batch.vet(setting, wanted, tally, cancel))
        return tally.verdicts()

    def _policy_for_copies(self) -> Policy:
        """Return the policy in force. Raises Refusal if it would give a gate on a copy a new grant."""
        with self._follower.loan() as session:
            refuse_new_grants_on_copies(session.policy)
            return session.policy

    def falsify_changed(
        self, against: str | None = None, *, budget_s: float | None = None, jobs: int | None = None
    ) -> Falsification:
        """Put faults into the lines that differ from the approved tree, or from a commit, and see which are caught.

        Faults that `budget_s` does not reach are left untried. Raises Refusal, as `vet` does.
        """
        from gaterunner.vet.approved_tree import Setting
        from gaterunner.vet.falsify import falsify

        setting = Setting.of(self._policy_for_copies())
        return self._until_closed(
            lambda cancel: falsify(setting, cancel, against=against, jobs=jobs, budget_s=budget_s)
        )

    def _until_closed(self, work: abc.Callable[[Cancel], T]) -> T:
        """Do long work in a thread, so that an interrupt or `close` can end it and wait until its gates are gone."""
        from concurrent.futures import ThreadPoolExecutor

        if self._is_closed:
            raise ValueError("this Runner is closed")
        with Cancel() as cancel, ThreadPoolExecutor(1) as thread:
            future = thread.submit(work, cancel)
            self._under_way[cancel] = os.getpid(), future.exception  # which waits, and does not raise
            try:
                return future.result()
            finally:
                del self._under_way[cancel]
                cancel.set()

    def tool_schema(self) -> dict[str, typing.Any] | None:
        """`run_gate` under this policy, for a model's API: its `name`, `description` and `input_schema`.

        The schema's properties are arguments of `run`. None if the policy has no roots and no gates.
        """
        from gaterunner.session.tool_schemas import run_gate

        with self._follower.loan() as session:
            tool = run_gate(session.policy)
        return dict(tool) if tool else None

    def close(self) -> None:
        """Cancel the calls under way and end the helper process. A later call raises ValueError."""
        self._is_closed = True
        for cancel, (pid, wait) in list(self._under_way.items()):
            if pid == os.getpid():  # in a fork, the work is the parent's
                cancel.set()
                wait()
        self._follower.close()

    def __enter__(self) -> typing.Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_follower"):
            self.close()


def run(
    script: Path | None = None,
    argv: abc.Sequence[str] = (),
    *,
    gate: str | None = None,
    cwd: Path | None = None,
    timeout_s: float | None = None,
    workspace: Path | None = None,
    policy: Path | None = None,
    mode: str | None = None,
    runner: str | None = None,
    accept_gaps: abc.Sequence[str] = (),
) -> Result:
    """Run one gate. A policy that does not load is a result too.

    `workspace` and all that follows it are `Runner`'s arguments, and so the operator's: here `mode` can
    widen. Give an agent's arguments to `Runner.run` instead.
    """
    request = Request(script, argv, gate, cwd, None, timeout_s)
    try:
        loaded = open_policy(_text(workspace), _text(policy), mode, runner, accept_gaps)
    except PolicyError as error:
        return unloaded(error, request, _text(workspace))
    with Session(loaded, standby=False) as session:
        return session.run(request).result


def _text(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)
