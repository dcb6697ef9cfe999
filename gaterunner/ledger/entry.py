"""What the ledger says of one call: a row as its gate starts, and one as it ends."""

from __future__ import annotations

from gaterunner.kernel import Observer, Run
from gaterunner.result import Result
from gaterunner.util import paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .store import Ledger


class Entry(Observer):
    """A failure to write never stops a run: it becomes a hint in the result.

    `open_ledger` gives the ledger and the policy's digest. It is put off until the sandbox is being built,
    which hides the time that importing sqlite3 takes.
    """

    name = "the ledger"

    def __init__(
        self, open_ledger: Callable[[], tuple[Ledger, str | None]], workspace: str | None, tree: str | None
    ) -> None:
        self._open_ledger = open_ledger
        self._fields = {"workspace": workspace, "tree": tree}
        self._body: dict[str, Any] = {"script_digest": None}
        self._problem: str | None = None

    def while_building(self) -> None:
        self._open_ledger()

    def on_start(self, run: Run, so_far: Result) -> None:
        call = run.plan.call
        self._body |= {"cwd": paths.shown(call.cwd, run.plan.access.workspace), "timeout_s": float(call.timeout_s)}
        try:
            self._body["script_digest"] = paths.digest(call.script)
        except OSError:
            pass  # the interpreter is about to say so
        self._append("start", so_far, {}, {})

    def on_end(self, run: Run | None, result: Result) -> list[str]:
        fields = {"status": result.status, "code": result.code, "duration_s": float(result.duration_s)}
        body: dict[str, Any] = {"exit_code": result.exit_code, "signal": result.signal, "usage": vars(result.usage)}
        if run and (result.exit_code is not None or result.signal):
            for stream in run.output.streams:
                body[stream.name] = {"bytes": stream.total, "sha256": stream.hash.hexdigest()}
        self._append("end", result, fields, body)
        return [f"the ledger could not be written: {self._problem}"] if self._problem else []

    def _append(self, kind: str, result: Result, fields: dict[str, Any], body: dict[str, Any]) -> None:
        from .store import LedgerError

        ledger, policy_digest = self._open_ledger()
        named = {"run_id": result.run_id, "kind": kind, "gate": result.gate, "script": result.script}
        sandbox = result.sandbox and vars(result.sandbox)
        common = {"policy_digest": policy_digest, **self._body, "argv": result.argv, "sandbox": sandbox}
        try:
            ledger.append(self._fields | named | fields, common | body)
        except LedgerError as error:
            self._problem = str(error)
