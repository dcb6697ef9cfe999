"""`gaterunner run`."""

from __future__ import annotations

import codecs
import os
import sys

from gaterunner.cli import options, run_args
from gaterunner.errors import PolicyError
from gaterunner.kernel import Cancel, Observer
from gaterunner.kernel.launcher.linux import signals
from gaterunner.result import Result, headline, notes
from gaterunner.session.core import Session, unloaded
from gaterunner.util import text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TRACE = {
    "action": "store_true",
    "default": False,
    "help": "list what was denied, with strace, and what would allow it",
}
_EXITS = {"passed": 0, "stopped": 124, "error": 125, "refused": 126}


def main(words: list[str]) -> int:
    chosen, asked = run_args.parse("run", words, run_args.FLAGS | {"--trace": _TRACE})
    live = _Live([] if chosen.json else [name for name in ("stdout", "stderr") if getattr(sys, name).isatty()])
    try:
        policy = options.policy(chosen)
    except PolicyError as error:
        return _report(unloaded(error, asked, chosen.workspace), chosen.json, live, {})
    with Cancel() as cancel, Session(policy, standby=False, fork=True) as session:
        for number in (signals.SIGINT, signals.SIGTERM, signals.SIGHUP):
            if signals.getsignal(number) != signals.SIG_IGN:
                signals.signal(number, lambda *_: cancel.set())
        if not chosen.trace:
            return _report(session.call(asked, cancel, [live]), chosen.json, live, {})
        from gaterunner.diagnose.strace import Tracer

        tracer = Tracer(session.kernel)
        result = session.call(asked, cancel, [live, tracer])
        return _report(result, chosen.json, live, {"trace": tracer.findings} if tracer.findings else {})


def _report(result: Result, as_json: bool, live: _Live, traced: dict[str, Any]) -> int:
    if as_json:
        options.print_json(result.to_dict() | traced)
    else:
        for name in ("stdout", "stderr"):
            live.finish(name, getattr(result, name).text)
        rows = [headline(result), *notes(result)]
        if result.stdout.spill or result.stderr.spill:
            rows.append(f"all of the output: gaterunner output {result.run_id}")
        if trace := traced.get("trace"):
            rows += [f"denied: {row}" for row in trace["denied"]] or ["the sandbox denied nothing"]
            rows += [f"add to the policy: {text.line(row)}" for row in trace["policy"]]
        print(*(f"gaterunner: {row}" for row in rows), sep="\n", file=sys.stderr)
    if result.status != "failed":
        return _EXITS[result.status]
    if result.signal:
        return 128 + _signal_number(result.signal)
    return result.exit_code or 1  # it exited 0, and its report failed it


def _signal_number(name: str) -> int:
    base, _, _ = name.replace("-", "+").partition("+")
    number: int = getattr(signals, base) + int(name[len(base) :] or 0)
    return number


class _Live(Observer):
    """Shows a stream as it arrives if it goes to a terminal, and otherwise its capped text at the end."""

    def __init__(self, terminals: list[str]) -> None:
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in terminals}
        self._open_line = False

    def on_output(self, stream: str, data: bytes) -> None:
        if stream in self._decoders:
            self._write(stream, text.plain(self._decoders[stream].decode(data)))

    def finish(self, name: str, capped: str) -> None:
        self._write(name, "" if name in self._decoders else capped)
        if name == "stderr" and self._open_line:
            self._write(name, "\n")  # the verdict starts a line of its own

    def _write(self, name: str, words: str) -> None:
        if words:
            stream = getattr(sys, name)
            stream.write(words)
            stream.flush()
            if name == "stderr" or os.path.sameopenfile(1, 2):
                self._open_line = not words.endswith("\n")
