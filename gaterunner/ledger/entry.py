"""What the ledger says of one call: a row as its gate starts, and one as it ends."""

from __future__ import annotations

import os
import time

from gaterunner.kernel import Cancel, Observer, Run
from gaterunner.result import Result, Tests
from gaterunner.util import paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .spans import Span
    from .store import Ledger

# Nothing prunes the ledger, so whatever a caller or a gate chooses gets only so much room in a row.
_ARGV_BYTES = 4096
_FAILING_BYTES = 4096
_REACHED_BYTES = 4096
_MESSAGE_CHARACTERS = 4096
_LARGEST_SCRIPT = 64 << 20  # a larger one is not hashed, which would hold up the call
_SANDBOX = ("mode", "runner", "enforcement", "gaps")


class Entry(Observer):
    """A failure to write never stops a run: it becomes a hint in the result.

    `open_ledger` gives the ledger and the policy's digest.
    """

    name = "the ledger"

    def __init__(
        self,
        open_ledger: Callable[[], tuple[Ledger, str | None]],
        workspace: str | None,
        tree: str | None,
        *,
        span: Span | None = None,
        cancel: Cancel | None = None,
    ) -> None:
        self._open_ledger = open_ledger
        self._cancel = cancel
        self._fields = {"workspace": workspace, "tree": tree}
        self._body: dict[str, Any] = {"script_digest": None}
        self._problem: str | None = None
        if span:
            self._body["span"] = span.id
        if span and span.trial:
            self._body["trial"] = True

    def while_building(self) -> None:
        self._open_ledger()[0].connect()  # in a short call, importing sqlite3 and opening the file would show

    def on_start(self, run: Run, so_far: Result) -> None:
        call = run.plan.call
        self._body |= {"cwd": paths.shown(call.cwd, run.plan.access.workspace), "timeout_s": float(call.timeout_s)}
        self._body["script_digest"] = _script_digest(call.script)
        self._append("start", so_far, {}, {})
        self._body["started"] = time.time()

    def on_end(self, run: Run | None, result: Result) -> list[str]:
        fields = {"status": result.status, "code": result.code, "duration_s": float(result.duration_s)}
        body: dict[str, Any] = {"exit_code": result.exit_code, "signal": result.signal, "usage": vars(result.usage)}
        if run and (result.exit_code is not None or result.signal):
            for stream in run.output.streams:
                body[stream.name] = {"bytes": stream.total, "sha256": stream.digest.hexdigest()}
        if run and run.reached:
            body["reached"] = _fitting(run.reached, _REACHED_BYTES)
            body["reached_omitted"] = len(run.reached) - len(body["reached"])
        if result.code == "PROTECTED_PATH":  # it says where a path went, and an interrupted command prints no result
            body["message"] = (result.message or "")[:_MESSAGE_CHARACTERS]
        if result.tests:
            body["tests"] = _tests(result.tests)
        self._append("end", result, fields, body)
        return [f"the ledger could not be written: {self._problem}"] if self._problem else []

    def _append(self, kind: str, result: Result, fields: dict[str, Any], body: dict[str, Any]) -> None:
        from .store import LedgerError

        ledger, policy_digest = self._open_ledger()
        named = {"run_id": result.run_id, "kind": kind, "gate": result.gate, "script": result.script}
        sandbox = result.sandbox and {name: value for name, value in vars(result.sandbox).items() if name in _SANDBOX}
        common = {"policy_digest": policy_digest, **self._body, **_argv(result.argv), "sandbox": sandbox}
        try:
            ledger.append(self._fields | named | fields, common | body, self._cancel)
        except LedgerError as error:
            self._problem = str(error)


def _script_digest(script: str) -> str | None:
    try:
        return paths.digest(script) if os.path.getsize(script) <= _LARGEST_SCRIPT else None
    except OSError:
        return None  # the interpreter is about to say so


def _argv(argv: list[str]) -> dict[str, Any]:
    """Return the arguments. If they are too long, return the first ones and a digest of them all."""
    kept = _fitting(argv, _ARGV_BYTES)
    if len(kept) == len(argv):
        return {"argv": argv}
    import hashlib

    digest = hashlib.sha256("\0".join(argv).encode(errors="surrogatepass")).hexdigest()
    return {"argv": kept, "argv_omitted": len(argv) - len(kept), "argv_sha256": digest}


def _tests(tests: Tests) -> dict[str, Any]:
    failing = _fitting([failure.id for failure in tests.failures], _FAILING_BYTES)
    return {"passed": tests.passed, "failed": tests.failed, "skipped": tests.skipped, "failing": failing}


def _fitting(words: list[str], most_bytes: int) -> list[str]:
    """Return the first words that together take at most so many bytes as JSON."""
    import json

    for count, word in enumerate(words):
        most_bytes -= len(json.dumps(word)) + len(", ")
        if most_bytes < 0:
            return words[:count]
    return words
