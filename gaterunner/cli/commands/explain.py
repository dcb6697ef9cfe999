"""`gaterunner explain`."""

from __future__ import annotations

import json
from typing import Any

from gaterunner.cli import COULD_NOT_RUN, FINDING, OK, options, run_args
from gaterunner.diagnose import explain
from gaterunner.session.core import Session
from gaterunner.util.text import line, size


def main(words: list[str]) -> int:
    chosen, asked = run_args.parse("explain", words, run_args.FLAGS)
    with Session(options.policy(chosen), standby=False, fork=True, record=False) as session:
        report = explain.report(session.kernel, asked)
    decision = report["decision"]
    if chosen.json:
        options.print_json(report)
    else:
        rows = [f"workspace  {report['workspace']}", f"policy     {report['policy']}"]
        rows += [f"decision   {': '.join(filter(None, decision.values()))}"]
        rows += [
            f"{name:10} {json.dumps(report[name], ensure_ascii=False)}"
            for name in ("command", "sandbox")
            if report[name]
        ]
        rows += ["", "settings"]
        for key, setting in report["settings"].items():
            rows.append(f"  {key} = {json.dumps(setting['value'], ensure_ascii=False)}  # {setting['origin']}")
        for title, entries in [
            *report["paths"].items(),
            ("caches", _caches(report["caches"])),
            ("environment", report["env"]),
            ("no effect", report["no_effect"]),
        ]:
            rows += ["", title, *(f"  {entry}" for entry in entries)] if entries else []
        print(*map(line, rows), sep="\n")
    return {"refused": FINDING, "error": COULD_NOT_RUN}.get(decision["status"], OK)


def _caches(caches: dict[str, Any]) -> list[str]:
    rows = ["this gate keeps $GATERUNNER_CACHE"] if caches["cache"] else []
    rows += [f"this gate finds {path}, an output of {owner}" for path, owner in caches["outputs"].items()]
    for kept in caches["kept"]:
        sizes = f"{size(kept['bytes'])} of cache and outputs, {size(kept['copy_bytes'])} of copy"
        rows.append(f"{kept['gate'] or 'any gate'} ({kept['use']}): {sizes}, in {kept['folder']}")
    if caches["kept"]:
        rows.append(f"the oldest go above {size(caches['limit_bytes'])}; `gaterunner prune` removes them all")
    return rows
