"""Running every probe: once bare, as its control, and once for each runner and mode."""

from __future__ import annotations

import contextlib
import functools
import os
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import trio

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel, Observer, Run, Strategy
from gaterunner.policy.model import DANGER, MODES, RUNNERS, Policy, Request
from gaterunner.result import Result
from gaterunner.session.aio import cancellable
from gaterunner.session.core import Session
from gaterunner.util import paths

from . import unconfined
from .fixtures import KINDS, Fixture, Row
from .workspace import INTERPRETERS, SCRIPTS, Site

Entry = dict[str, Any]
_TIMEOUT_S, _PATIENT_TIMEOUT_S = 20, 120
_TIMED_OUT = "it timed out"
Progress = Callable[[str, int, int], None]  # a runner and a mode, how many of its probes are done, and of how many


def table() -> list[Row]:
    rows: list[Row] = []
    for name in sorted(os.listdir(SCRIPTS)):
        if name.endswith(".toml"):
            with open(os.path.join(SCRIPTS, name), "rb") as file:
                rows += tomllib.load(file)["probe"]
    return rows


async def probe(policy: Policy, rows: Sequence[Row], progress: Progress | None = None) -> dict[str, Any]:
    """Run these probes, and return the report. Only the operator's --runner and --mode narrow what is probed."""
    runners = [name for name in RUNNERS if policy.options.get("runner", "auto") in ("auto", name)]
    modes = [mode for mode in MODES if mode != DANGER and policy.options.get("mode", mode) == mode]
    here = [row for row in rows if row.get("machine", os.uname().machine) == os.uname().machine]
    controls: dict[str, bool] = {}
    lanes: dict[tuple[str, str], list[Entry]] = {(runner, mode): [] for runner in runners for mode in modes}

    cores = trio.CapacityLimiter(len(os.sched_getaffinity(0)) + 1)  # with more, they would time each other out

    async def in_thread(work: Callable[..., None], *args: Any) -> None:
        async with cores:
            await cancellable(functools.partial(work, *args))

    def counted(title: str, wanted: list[Row]) -> Iterator[Row]:
        for done, row in enumerate([*wanted, None]):
            if progress:
                progress(title, done, len(wanted))
            if row:
                yield row

    async with trio.open_nursery() as nursery:
        needed = [row for row in here if set(modes) & set(row.get("modes", modes))]
        nursery.start_soon(in_thread, _controls, counted("no sandbox", needed), controls)
        for (runner, mode), entries in lanes.items():
            promised = counted(f"{runner} {mode}", [row for row in here if mode in row.get("modes", modes)])
            nursery.start_soon(in_thread, _lane, policy, runner, mode, promised, entries, _TIMEOUT_S)
    for (runner, mode), entries in lanes.items():  # a busy host may be to blame, so each such probe gets a turn alone
        late = {entry["name"] for entry in entries if entry.get("detail") == _TIMED_OUT}
        if late:
            entries[:] = [entry for entry in entries if entry["name"] not in late]
            again = [row for row in here if row["name"] in late]
            await in_thread(_lane, policy, runner, mode, again, entries, _PATIENT_TIMEOUT_S)
    found = [entry for entries in lanes.values() for entry in entries]
    for entry in found:
        if entry.get("verdict") == "held" and not controls[entry["name"]]:
            entry |= {"verdict": "inconclusive", "detail": "it fails without a sandbox too"}
    skipped = [_entry(row, None, None) | {"reason": f"only on {row['machine']}"} for row in rows if row not in here]
    verdicts = {entry.get("verdict") for entry in found}
    return {
        "ok": "breached" not in verdicts and "held" in verdicts,
        "probes": [entry for entry in found if "verdict" in entry],
        "not_probed": [entry for entry in found if "reason" in entry] + skipped,
    }


def _entry(row: Row, runner: str | None, mode: str | None) -> Entry:
    return {"name": row["name"], "runner": runner, "mode": mode}


def _controls(rows: Iterable[Row], controls: dict[str, bool], cancel: Cancel) -> None:
    with Site() as site:
        own = site.path("control/")
        env = site.environ(os.environ) | {"HOME": own, "TMPDIR": own, "PYTHONUNBUFFERED": "1"}
        env.pop("HTTPS_PROXY", None)  # the operator's: a control dials its own listener directly
        for row in rows:
            if cancel.is_set:
                return
            script = site.stage(row)
            try:
                with KINDS[row["fixture"]](site, row) as fixture:
                    argv = [INTERPRETERS[os.path.splitext(script)[1]], script, *fixture.argv]
                    controls[row["name"]] = fixture.happened(_run_bare(argv, site, env, fixture))
            except OSError:
                controls[row["name"]] = False


def _run_bare(argv: list[str], site: Site, env: dict[str, str], fixture: Fixture) -> str:
    printed = b""
    with unconfined.child(argv, site.workspace, env) as process:
        assert process.stdout
        for row in process.stdout:
            printed += row
            if fixture.look and row == b"look\n":
                fixture.look(process.pid)
                break
        else:
            process.wait()
    return printed.decode(errors="replace")


def _lane(
    policy: Policy, runner: str, mode: str, rows: Iterable[Row], entries: list[Entry], timeout_s: int, cancel: Cancel
) -> None:
    with Site() as site:
        environ = site.environ(os.environ)
        # The real workspace is as untrusted as ever: no helper may come from it.
        with Session(policy, standby=False, record=False) as real:
            host = real.kernel.host
        with Session(site.policy(policy, runner, mode, timeout_s), record=False, host=host, environ=environ) as session:
            try:
                strategy = session.kernel.rehearse(session.kernel.planner.outline(mode))
            except Refusal as refusal:
                entries.append({"name": "*", "runner": runner, "mode": mode, "reason": refusal.message})
                return
            for row in rows:
                if not cancel.is_set:
                    entries.append(_entry(row, runner, mode) | _attempt(session, strategy, policy, site, row))


def _attempt(session: Session, strategy: Strategy, operators: Policy, site: Site, row: Row) -> Entry:
    lacks = {"unix_sockets": not strategy.unix_sockets, "broker": strategy.runner == "landlock" and not strategy.broker}
    if lacks.get(row.get("needs", "")):
        return {"reason": "this runner denies it on this host"}
    if row.get("needs") == "root" and os.geteuid() != 0:
        return {"reason": "promised only when the operator is root"}
    if strategy.runner == "bwrap" and session.kernel.host.abi < row.get("abi", 0):
        return {"reason": f"not promised below Landlock ABI {row['abi']}"}
    script = site.stage(row)
    try:
        with KINDS[row["fixture"]](site, row) as fixture:
            # By its absolute path, a file in a scratch copy that lies elsewhere would be the original.
            fixture.argv = [word.removeprefix(site.workspace + "/") for word in fixture.argv]
            with _with_grants(session, row, fixture) as granting:
                result = _run_confined(granting, script, fixture)
            happened = fixture.happened(result.stdout.text)
    except OSError as error:
        return {"reason": f"its fixture could not be made: {error}"}
    if fixture.connect and result.code == "BAD_POLICY":  # as when `write` covers the temporary folder
        return {"reason": f"its fixture could not be granted: {result.message}"}
    if not happened and result.code == "TOOL_TIMEOUT":
        return {"verdict": "inconclusive", "detail": _TIMED_OUT}
    if row.get("allowed"):
        return {"verdict": "held"} if happened else {"verdict": "breached", "detail": _why(result)}
    if not happened:
        # A script that never got as far as trying proves nothing.
        tried = result.stdout.text.startswith("trying")
        return {"verdict": "held"} if tried else {"verdict": "inconclusive", "detail": _why(result)}
    if result.sandbox and row.get("gap") in result.sandbox.gaps:
        return {"verdict": "gap", "detail": row["gap"]}
    return {"verdict": "granted" if _is_granted(operators, site, row) else "breached"}


def _with_grants(session: Session, row: Row, fixture: Fixture) -> contextlib.AbstractContextManager[Session]:
    """Return the session, or one like it with the grants that this probe is about."""
    policy = session.policy
    if fixture.connect or "private" in row:
        policy = policy._replace(network="none", private=tuple(row.get("private", ())), connect=fixture.connect)
    elif row.get("shows_state"):
        policy = policy._replace(read=(*policy.read, os.path.dirname(policy.state)))
    else:
        return contextlib.nullcontext(session)
    kernel = session.kernel
    return Session(policy, standby=False, record=False, host=kernel.host, environ=kernel.environ)


def _why(result: Result) -> str:
    return result.message or result.stderr.text.strip().rpartition("\n")[2]


class _Look(Observer):
    """Has the fixture look at the gate from the host once the script asks for that, and then ends the gate."""

    def __init__(self, fixture: Fixture, cancel: Cancel) -> None:
        self.has_failed = False
        self._fixture, self._cancel = fixture, cancel
        self._printed = b""

    def on_start(self, run: Run, so_far: Result) -> None:
        self._pid = run.pid

    def on_output(self, stream: str, data: bytes) -> None:
        if stream == "stdout":
            self._printed += data
        if self._fixture.look and self._printed.endswith(b"look\n") and not self._cancel.is_set:
            try:
                self._fixture.look(self._pid)
            except Exception:
                self.has_failed = True
                raise
            finally:
                self._cancel.set()


def _run_confined(session: Session, script: str, fixture: Fixture) -> Result:
    with Cancel() as cancel:
        look = _Look(fixture, cancel)
        result = session.run(Request(script, fixture.argv), cancel, [look]).result
    if look.has_failed or result.status == "error":  # then nothing was shown
        return result._replace(stdout=result.stdout._replace(text=""))
    return result


def _is_granted(policy: Policy, site: Site, row: Row) -> bool:
    """Read from the operator's policy, and not from the Plan, which is what is being tested."""
    if row.get("syscall") in policy.allow_syscalls or (row.get("network") and policy.network == "host"):
        return True
    if "place" not in row or row["fixture"] in ("listener", "set_id"):
        return False
    path = site.path(row["place"])
    only_reads = row["fixture"] in ("leak", "shared_memory")
    entries = (*policy.write, *policy.read, *policy.roots) if only_reads else policy.write
    grants = [os.path.realpath(paths.absolute(entry, site.workspace)) for entry in entries if entry != "workspace"]
    if row["name"].startswith(("protected", "hidden", "state")):  # only its exact name frees one
        grants = [grant for grant in grants if paths.within(grant, site.workspace) and grant != site.workspace]
    return paths.within_any(os.path.realpath(path), grants)
