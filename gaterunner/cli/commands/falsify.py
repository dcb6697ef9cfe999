"""`gaterunner falsify`."""

from __future__ import annotations

from collections import Counter

from gaterunner.cli import COULD_NOT_RUN, FINDING, OK, options
from gaterunner.cli.gate_args import parse, watched
from gaterunner.gates import formats, report
from gaterunner.gates.falsify import Proof, falsify
from gaterunner.util.text import line, quoted


def main(words: list[str]) -> int:
    chosen = parse("falsify", words, {"--strict": {"action": "store_true", "help": "an unproven gate is a finding"}})
    policy = options.policy(chosen)
    proofs = watched(chosen, lambda shown: falsify(policy, chosen.gates, jobs=chosen.jobs, progress=shown))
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
