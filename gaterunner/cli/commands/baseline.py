"""`gaterunner baseline`."""

from __future__ import annotations

import os
import sys

from gaterunner.cli import COULD_NOT_RUN, OK, options
from gaterunner.cli.gate_args import judged, parse
from gaterunner.gates import baseline, formats
from gaterunner.policy.model import Policy
from gaterunner.session.core import Session
from gaterunner.util.text import line, listed


def main(words: list[str]) -> int:
    chosen = parse("baseline", words)
    policy = options.policy(chosen)
    try:
        baseline.read(policy)  # a later version's is refused before anything runs
    except baseline.Damaged:
        pass
    standard = baseline.standards(policy)
    with Session(policy, standby=False) as session:
        where = baseline.position(session)
        report = judged(session, chosen)
    fresh = baseline.entries(report, standard, where)
    if fresh:
        kept = {name: entry for name, entry in _earlier(policy).items() if chosen.gates or name in policy.gates}
        baseline.write(policy, kept | fresh)
    unrun = [name for name in report.gates if name not in fresh]
    if chosen.json:
        gates = {
            name: {"verdict": result.status, "recorded": name in fresh, "result": result.to_dict()}
            for name, result in report.gates.items()
        }
        answer = {"ok": not unrun, "gates": gates, "skipped": report.skipped}
        options.print_json({**answer, "file": baseline.locate(policy), **where})
    else:
        at = f" at {baseline.commit_words(where)}" if where["commit"] else ""
        print(formats.terminal(report), f"recorded{at}: {listed(list(fresh), 50) or 'nothing'}", sep="\n")
        if missing := unrun + list(report.skipped):
            print(f"no verdict, so any earlier one stands: {listed(missing, 50)}")
    return COULD_NOT_RUN if unrun else OK


def _earlier(policy: Policy) -> dict[str, baseline.Entry]:
    try:
        return baseline.read(policy) or {}
    except baseline.Damaged:
        os.replace(path := baseline.locate(policy), path + ".damaged")
        print(line(f"gaterunner: the old baseline was damaged, and is kept as {path}.damaged"), file=sys.stderr)
        return {}
