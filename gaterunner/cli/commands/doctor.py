"""`gaterunner doctor`."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from typing import Any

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
        print(*map(line, _rows(report)), sep="\n")
    return OK if report["ok"] else FINDING


def _rows(report: dict[str, Any]) -> Iterator[str]:
    for check in report["checks"]:
        yield from _finding(check["name"], check["found"], check["remedy"], ok=check["ok"])
    for mode, gets in report["modes"].items():
        how = f"{gets['runner']} ({gets['workspace']}), gaps: {', '.join(gets['gaps']) or 'none'}"
        yield from _finding(mode, how if gets["runner"] else "no runner", gets["problem"], ok=gets["usable"])
    for name, how in report["limits"].items():
        yield f"{'limit':5} {name:16} {how}"
    for warning in report["warnings"]:
        yield f"warning: {warning}"


def _finding(name: str, found: str, remedy: str | None, *, ok: bool) -> Iterator[str]:
    yield f"{'ok' if ok else 'lack':5} {name:16} {found}"
    if not ok:
        yield f"{'':22} {remedy}"
