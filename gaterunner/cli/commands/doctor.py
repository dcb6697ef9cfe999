"""`gaterunner doctor`."""

from __future__ import annotations

import tempfile

from gaterunner.cli import FINDING, OK, options
from gaterunner.errors import PolicyError
from gaterunner.onboard import doctor
from gaterunner.policy.load import open_policy
from gaterunner.util.text import line


def main(words: list[str]) -> int:
    chosen = options.parser("doctor").parse_args(words)
    try:
        report = doctor.report(options.policy(chosen), None)
    except PolicyError as problem:  # the host is still worth examining, under the defaults
        with tempfile.TemporaryDirectory() as empty:
            report = doctor.report(open_policy(empty, None, chosen.mode, chosen.runner, chosen.accept_gap), problem)
    if chosen.json:
        options.print_json(report)
    else:
        rows = []
        for check in report["checks"]:
            rows.append(f"{'ok' if check['ok'] else 'lack':5} {check['name']:16} {check['found']}")
            rows += [f"{'':22} {check['remedy']}"] * (not check["ok"])
        for mode, gets in report["modes"].items():
            how = f"{gets['runner']} ({gets['workspace']}), gaps: {', '.join(gets['gaps']) or 'none'}"
            rows.append(f"{'ok' if gets['usable'] else 'lack':5} {mode:16} {how if gets['runner'] else 'no runner'}")
            rows += [f"{'':22} {gets['problem']}"] * (not gets["usable"])
        print(*map(line, rows + [f"warning: {warning}" for warning in report["warnings"]]), sep="\n")
    return OK if report["ok"] else FINDING
