"""`gaterunner setup`."""

from __future__ import annotations

import argparse
import dataclasses
import sys

from gaterunner.cli import OK, options
from gaterunner.onboard import agent_hosts
from gaterunner.util.text import line


def main(words: list[str]) -> int:
    hosts = agent_hosts.hosts()
    parser = options.parser("setup")
    parser.add_argument("host", choices=list(hosts), help=", ".join(row["title"] for row in hosts.values()))
    parser.add_argument("--dir", help="a folder outside the workspace (default: one in the state folder)")
    chosen = parser.parse_args(words)
    policy = options.policy(chosen)
    worker = agent_hosts.set_up(chosen.host, policy, _serve_options(chosen), options.from_shell(chosen.dir))
    if chosen.json:
        options.print_json({"ok": True, **dataclasses.asdict(worker)})
        return OK
    for warning in worker.warnings:
        print("gaterunner: warning:", line(warning), file=sys.stderr)
    for file in worker.files:
        print("wrote", file)
    task = " ".join([*worker.task, '"the task"'])
    print(f"\nThis starts the worker. To give it one task with no terminal, add: {task}\n\n  {worker.command}")
    return OK


def _serve_options(chosen: argparse.Namespace) -> list[str]:
    given = [("--policy", options.from_shell(chosen.policy)), ("--mode", chosen.mode), ("--runner", chosen.runner)]
    given += [("--accept-gap", gap) for gap in chosen.accept_gap]
    return [word for flag, value in given if value for word in (flag, value)]
