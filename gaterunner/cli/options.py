"""The options that commands share."""

from __future__ import annotations

import json
import os

from gaterunner.policy.load import open_policy
from gaterunner.policy.model import GAPS, MODES, RUNNERS, Policy
from gaterunner.util.text import line

from . import COMMANDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse
    from typing import Any, NoReturn

COMMON: dict[str, dict[str, Any]] = {
    "--workspace": {"metavar": "DIR", "help": "default: the nearest folder with gaterunner.toml or .git"},
    "--policy": {"metavar": "FILE", "help": "default: the workspace's gaterunner.toml, if there is one"},
    "--mode": {"choices": MODES, "help": "replaces the policy's mode, and caps each named gate's"},
    "--runner": {"choices": ("auto", *RUNNERS), "help": "replaces the policy's runner"},
    "--accept-gap": {
        "choices": GAPS,
        "action": "append",
        "default": [],
        "help": "run despite this gap; repeats",
    },
    "--json": {"action": "store_true", "default": False, "help": "print one JSON object"},
}
# A command refuses an option that it would ignore. Those that are not listed here use them all.
_ONLY = {
    "key": ("--json",),
    "output": ("--json",),
    "prune": ("--json",),
    "log": ("--workspace", "--json"),
    "trust": ("--workspace", "--policy", "--json"),
    "serve": ("--workspace", "--policy", "--mode", "--runner", "--accept-gap"),
}


def common(command: str) -> dict[str, dict[str, Any]]:
    """Return the shared options that this command takes."""
    return {flag: COMMON[flag] for flag in _ONLY.get(command, COMMON)}


def parser(command: str, own: dict[str, dict[str, Any]] | None = None) -> argparse.ArgumentParser:
    import argparse

    class Parser(argparse.ArgumentParser):
        def print_help(self, file: object = None) -> None:
            print(self.format_help(), end="")  # argparse's own says nothing if it cannot write

        def error(self, message: str) -> NoReturn:
            super().error(line(message))  # it may quote a caller's words

    made = Parser(f"gaterunner {command}", description=COMMANDS[command], allow_abbrev=False)
    for flag, settings in (common(command) | (own or {})).items():
        made.add_argument(flag, **settings)
    return made


def from_shell(path: str | None) -> str | None:
    """Make a path absolute. On the command line, paths start from the shell's folder."""
    return path and os.path.join(os.getcwd(), path)


def policy(options: Any) -> Policy:
    """Load the policy that the options name. Raises PolicyError."""
    return open_policy(options.workspace, from_shell(options.policy), options.mode, options.runner, options.accept_gap)


def print_json(value: object) -> None:
    print(json.dumps(value))
