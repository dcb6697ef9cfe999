"""`gaterunner check`."""

from __future__ import annotations

import argparse
import json
import re
import sys
from typing import Any

from gaterunner.cli import COULD_NOT_RUN, FINDING, OK, USAGE, options, outfiles
from gaterunner.cli.gate_args import checked, parse, run_check, watched
from gaterunner.gates import formats, junit
from gaterunner.gates.check import Progress, Report
from gaterunner.policy import workspace
from gaterunner.receipts.attest import attested
from gaterunner.session.core import Session
from gaterunner.util import state
from gaterunner.util.text import line, quoted
from gaterunner.vet.approved_caches import approved_caches


def _shard(word: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", word)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise argparse.ArgumentTypeError(f"{quoted(word)} is not I/N with I from 1 to N, such as 1/3")
    return int(match[1]), int(match[2])


_OWN: dict[str, dict[str, Any]] = {
    "--changed": {"metavar": "REV", "help": "only the gates whose inputs differ from this commit"},
    "--shard": {"metavar": "I/N", "type": _shard, "help": "only this machine's share of the gates"},
    "--junit": {"metavar": "F", "type": outfiles.name, "help": "write JUnit XML"},
    "--markdown": {"metavar": "F", "type": outfiles.name, "help": "write Markdown"},
    "--receipt": {"metavar": "F", "type": outfiles.name, "help": "write a signed receipt, for `gaterunner verify`"},
}


def main(words: list[str]) -> int:
    chosen = parse("check", words, _OWN)
    folder = workspace.find(chosen.workspace, state.locate())
    outputs = [file for file in (chosen.junit, chosen.markdown, chosen.receipt) if file]
    if outputs and (clash := outfiles.clash(chosen, outputs)):
        print(line(f"gaterunner: {clash}; name another file"), file=sys.stderr)
        return USAGE
    # However this check ends, an earlier one's files must not be taken for its own.
    for file in outputs:
        outfiles.discard(file, folder)
    selectors: dict[str, Any] = {"changed": chosen.changed, "shard": chosen.shard}
    with Session(options.policy(chosen), standby=False) as session:

        async def with_receipt(shown: Progress | None) -> tuple[Report, dict[str, Any] | None, str | None]:
            async with approved_caches(session.policy) as staging:
                how = selectors | {"staging": staging}
                return await attested(session, lambda tree: run_check(session, chosen, tree, shown, how), outputs)

        if chosen.receipt:
            report, envelope, reason = watched(chosen, with_receipt)
        else:
            report, envelope, reason = checked(session, chosen, **selectors), None, None
    contents: dict[str, Any] = {
        chosen.junit: chosen.junit and junit.render(report),
        chosen.markdown: chosen.markdown and formats.markdown(report),
        chosen.receipt: envelope and json.dumps(envelope) + "\n",
    }
    unwritten = {
        file: why for file in outputs if contents[file] and (why := outfiles.save(file, contents[file], folder))
    }
    reason = reason or unwritten.get(chosen.receipt)
    _show(chosen, report, reason, list(unwritten.values()))
    statuses = {result.status for result in report.gates.values()} - {"passed"}
    if unwritten or statuses == {"error"}:
        return COULD_NOT_RUN
    return FINDING if statuses or reason else OK


def _show(chosen: argparse.Namespace, report: Report, reason: str | None, problems: list[str]) -> None:
    if chosen.json:
        receipt = {"receipt": None if reason else chosen.receipt, "no_receipt": reason} if chosen.receipt else {}
        options.print_json(report.to_dict() | receipt | {"ok": report.ok and not (reason or problems)})
    else:
        print(formats.terminal(report), flush=True)
    if reason and reason not in problems:
        problems = [*problems, f"no receipt: {reason}"]
    for problem in problems:
        print(line(f"gaterunner: {problem}"), file=sys.stderr)
