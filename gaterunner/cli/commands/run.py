"""`gaterunner run`."""

from __future__ import annotations

import os
import sys

from gaterunner.cli import endings, options, run_args
from gaterunner.errors import PolicyError
from gaterunner.kernel import Cancel, Observer, linux
from gaterunner.policy.model import Policy, Request
from gaterunner.result import Result, headline, notes
from gaterunner.session.core import Session, unloaded
from gaterunner.util import text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from gaterunner.cli.live import Live

_TRACE = {
    "action": "store_true",
    "default": False,
    "help": "list what was denied, with strace, and what would allow it",
}
_STREAMS = ("stdout", "stderr")
_EXITS = {"passed": 0, "stopped": 124, "error": 125, "refused": 126}


def main(words: list[str]) -> int:
    chosen, asked = run_args.parse("run", words, run_args.FLAGS | {"--trace": _TRACE})
    terminals = [name for name in _STREAMS if not chosen.json and getattr(sys, name).isatty()]
    live = _live(terminals)
    try:
        result, traced = _call(options.policy(chosen), asked, [live] if live else [], chosen.trace)
    except PolicyError as error:
        result, traced = unloaded(error, asked, chosen.workspace), {}
    if chosen.json:
        options.print_json(result.to_dict() | traced)
    else:
        _print_output(result, terminals, live)
        _print_verdict(result, traced.get("trace"))
    if result.status != "failed":
        return _EXITS[result.status]
    if result.signal:
        return 128 + _signal_number(result.signal)
    return result.exit_code or 1  # it exited 0, and its report failed it


def _live(terminals: list[str]) -> Live | None:
    if not terminals:
        return None
    from gaterunner.cli.live import Live

    return Live(terminals)


def _call(policy: Policy, asked: Request, observers: list[Observer], trace: bool) -> tuple[Result, dict[str, Any]]:
    """Return the result, and what --trace adds to it. A signal cancels the call, which still has a result."""
    with (
        Cancel() as cancel,
        endings.HandledBy(lambda *_: cancel.set()),
        Session(policy, standby=False, fork=True) as session,
    ):
        if not trace:
            return session.run(asked, cancel, observers).result, {}
        from gaterunner.diagnose.strace import Tracer

        tracer = Tracer(session.kernel)
        result = session.run(asked, cancel, [*observers, tracer]).result
        return result, {"trace": tracer.findings} if tracer.findings else {}


def _print_output(result: Result, terminals: list[str], live: Live | None) -> None:
    """Print the capped text of each stream that goes to a pipe or a file. A terminal has seen its stream live."""
    last_characters = {}
    if live:
        live.finish()
        last_characters = live.last
    for name in _STREAMS:
        if name not in terminals and (words := getattr(result, name).text):
            print(words, end="", file=getattr(sys, name), flush=True)
            last_characters[name] = words[-1]
    above_verdict = [last for name, last in last_characters.items() if name == "stderr" or os.path.sameopenfile(1, 2)]
    if above_verdict and above_verdict[-1] != "\n":
        print(file=sys.stderr)  # the verdict starts a line of its own


def _print_verdict(result: Result, trace: dict[str, Any] | None) -> None:
    rows = [headline(result), *notes(result)]
    if result.stdout.spill or result.stderr.spill:
        rows.append(f"all of the output: gaterunner output {result.run_id}")
    if trace:
        rows += [f"denied: {row}" for row in trace["denied"]] or ["the sandbox denied nothing"]
        rows += [f"add to the policy: {text.line(row)}" for row in trace["policy"]]
    print(*(f"gaterunner: {row}" for row in rows), sep="\n", file=sys.stderr)


def _signal_number(name: str) -> int:
    base, _, _ = name.replace("-", "+").partition("+")
    number: int = getattr(linux.signals, base) + int(name[len(base) :] or 0)
    return number
