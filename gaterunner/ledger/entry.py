"""What the ledger says of one call."""

from __future__ import annotations

from gaterunner.policy.plan import Plan
from gaterunner.result import Result
from gaterunner.util import paths

from .store import Ledger, LedgerError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Entry:
    """A failure to write never stops a run: it becomes a hint in the result."""

    def __init__(self, ledger: Ledger, workspace: str | None, policy_digest: str | None, tree: str | None) -> None:
        self._ledger = ledger
        self._fields = {"workspace": workspace, "tree": tree}
        self._body: dict[str, Any] = {"policy_digest": policy_digest, "script_digest": None}
        self._problem: str | None = None

    def start(self, plan: Plan, so_far: Result) -> None:
        self._body |= {
            "cwd": paths.shown(plan.call.cwd, plan.access.workspace),
            "timeout_s": float(plan.call.timeout_s),
        }
        try:
            self._body["script_digest"] = paths.digest(plan.call.script)
        except OSError:
            pass  # the interpreter is about to say so
        self._append("start", so_far, {}, {})

    def end(self, result: Result, output_digests: dict[str, str]) -> Result:
        fields = {"status": result.status, "code": result.code, "duration_s": float(result.duration_s)}
        body = {"exit_code": result.exit_code, "signal": result.signal, "usage": vars(result.usage)}
        sizes = {"stdout": result.stdout.bytes, "stderr": result.stderr.bytes}
        streams = {name: {"bytes": sizes[name], "sha256": digest} for name, digest in output_digests.items()}
        self._append("end", result, fields, body | streams)
        if not self._problem:
            return result
        return result._replace(hints=[*result.hints, f"the ledger could not be written: {self._problem}"])

    def _append(self, kind: str, result: Result, fields: dict[str, Any], body: dict[str, Any]) -> None:
        named = {"run_id": result.run_id, "kind": kind, "gate": result.gate, "script": result.script}
        sandbox = result.sandbox and vars(result.sandbox)
        try:
            self._ledger.append(
                self._fields | named | fields, self._body | {"argv": result.argv, "sandbox": sandbox} | body
            )
        except LedgerError as error:
            self._problem = str(error)
