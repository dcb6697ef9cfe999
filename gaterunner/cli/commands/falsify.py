"""`gaterunner falsify`."""

from __future__ import annotations

import argparse
import re
from collections import Counter
from dataclasses import replace
from typing import Any

from gaterunner.cli import COULD_NOT_RUN, FINDING, OK, falsify_changed, options, outfiles
from gaterunner.cli.gate_args import parse, watched
from gaterunner.gates import formats, report
from gaterunner.gates.check import Progress
from gaterunner.gates.falsify import Proof, falsify
from gaterunner.policy.model import Policy
from gaterunner.session import aio
from gaterunner.util.text import line, quoted
from gaterunner.vet import blind_gates


def _seconds(word: str) -> float:
    if not (re.fullmatch(r"\d{1,7}(\.\d+)?", word) and float(word)):
        raise argparse.ArgumentTypeError(f"{quoted(word)} is not a number of seconds above 0")
    return float(word)


_OWN: dict[str, dict[str, Any]] = {
    "--strict": {"action": "store_true", "help": "an unproven gate is a finding"},
    "--changed": {
        "metavar": "REV",
        "nargs": "?",
        "const": True,
        "help": "put faults into the lines that differ from the approved tree, or from REV",
    },
    "--budget": {"metavar": "SECONDS", "type": _seconds, "help": "with --changed: leave faults untried after this"},
    "--markdown": {"metavar": "F", "type": outfiles.name, "help": "with --changed: write the marked diff"},
}


def main(words: list[str]) -> int:
    chosen = parse("falsify", words, _OWN)
    if misfit := _misfit(chosen):
        options.parser("falsify", _OWN).error(misfit)
    if chosen.changed:
        return falsify_changed.main(chosen)
    policy = options.policy(chosen)
    proofs = watched(chosen, lambda shown: _prove(policy, chosen, shown))
    accepted = ("proven",) if chosen.strict else ("proven", "unproven")
    findings = {name: proof for name, proof in proofs.items() if proof.verdict not in accepted}
    repeat = {name: report.command(policy, "falsify", *["--strict"] * chosen.strict, name) for name in findings}
    if chosen.json:
        gates = {name: proof.to_dict() for name, proof in proofs.items()}
        options.print_json({"ok": not findings, "gates": gates, "repeat": repeat})
    else:
        print(*_rows(proofs, repeat), sep="\n")
    if not findings:
        return OK
    return COULD_NOT_RUN if all(proof.control.status == "error" for proof in findings.values()) else FINDING


async def _prove(policy: Policy, chosen: argparse.Namespace, shown: Progress | None) -> dict[str, Proof]:
    """Try each gate's faults. A gate that catches them is still blind if it tests an old build of the source."""
    proofs = await falsify(policy, chosen.gates, jobs=chosen.jobs, progress=shown)
    sound = [name for name, proof in proofs.items() if proof.verdict in ("proven", "unproven")]
    blind = await aio.cancellable(lambda cancel: blind_gates.find(policy, sound, cancel))
    return proofs | {name: replace(proofs[name], verdict="blind", reason=reason) for name, reason in blind.items()}


def _misfit(chosen: argparse.Namespace) -> str | None:
    if chosen.changed == "":
        return "the REV of --changed is empty"
    if chosen.changed and (chosen.strict or chosen.gates):
        return "--changed uses every gate that runs tests, and takes neither GATE nor --strict"
    if not chosen.changed and (chosen.budget or chosen.markdown):
        return "--budget and --markdown go with --changed"
    return None


def _rows(proofs: dict[str, Proof], repeat: dict[str, str]) -> list[str]:
    rows = []
    for name, command in repeat.items():
        proof = proofs[name]
        rows.append(f"{name} is {proof.verdict}")
        if proof.control.status != "passed":
            rows += formats.printed(proof.control)
        for trial in proof.trials:
            if trial.outcome == "missed":
                rows += [line(f"  with fault {quoted(trial.name)}:"), *formats.printed(trial.result)]
        rows += [f"  repeat it: {command}", ""]
    width = max(map(len, proofs))
    rows += [line(f"{name:{width}}  {proof.verdict}: {proof.reason}") for name, proof in proofs.items()]
    counts = Counter(proof.verdict for proof in proofs.values())
    return [*rows, f"{'not ok' if repeat else 'ok'}: {', '.join(f'{n} {word}' for word, n in counts.items())}"]
