"""The command line, which is the operator's. Each command is a module in `commands` with a `main(words)`."""

from __future__ import annotations

import os
import sys

from gaterunner.errors import Refusal
from gaterunner.util.text import line, quoted
from gaterunner.util.version import VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

OK, FINDING, USAGE, COULD_NOT_RUN = 0, 1, 2, 125
TASKS = {
    "Set up a project": {
        "init": "write a starter policy and gates",
        "trust": "pin the policy and the judges, and approve the tests",
        "falsify": "show that each gate can fail",
    },
    "Give a worker its tools": {
        "setup": "write a worker's settings for an agent host",
        "serve": "offer gates to agents, over MCP on standard input and output",
    },
    "Run gates": {
        "check": "run named gates",
        "run": "run one script, or a named gate, in the sandbox",
        "output": "read what a run printed",
        "explain": "show the decision and the sandbox that a call would get",
    },
    "Judge a change": {
        "vet": "say whether a change should be accepted",
        "baseline": "record the gates' verdicts",
        "compare": "run the gates again, and compare with the baseline",
    },
    "Look at the evidence": {
        "log": "list past runs, or export them as a trace",
        "verify": "check a receipt, or the ledger's chain",
        "key": "print the public key that receipts are signed with",
    },
    "Look after this host": {
        "doctor": "show what this host offers and lacks",
        "probe": "prove on this host that the sandbox holds",
        "prune": "free what the state folder can do without",
    },
}
COMMANDS = {name: job for commands in TASKS.values() for name, job in commands.items()}


def main() -> NoReturn:
    status = dispatch(sys.argv[1:])
    if sys.argv[1:2] == ["run"] and status != COULD_NOT_RUN:
        os._exit(status)  # all is flushed and closed, and Python's own shutdown is a tenth of a short call
    sys.exit(status)


def dispatch(words: list[str]) -> int:
    for name in ("stdout", "stderr") if words[:1] != ["serve"] else ():
        if getattr(sys, name) is None:  # the shell closed it
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    command = words[0] if words else ""
    if command == "--version":
        print("gaterunner", VERSION)
        return OK
    if command not in COMMANDS:
        return _help(command)
    try:
        status: int = __import__(f"gaterunner.cli.commands.{command}", fromlist=["main"]).main(words[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try again at exit
        return 141
    except KeyboardInterrupt:
        return 130
    except Refusal as refusal:
        return _fail(refusal.code, refusal.message, words)
    except OSError as error:
        return _fail("INTERNAL", str(error), words)
    return status


def _fail(code: str, message: str, words: list[str]) -> int:
    if "--json" in words and words[0] != "serve":
        import json

        print(json.dumps({"ok": False, "code": code, "message": message}))
    print(line(f"gaterunner: {code}: {message}"), file=sys.stderr)
    return COULD_NOT_RUN


def _help(command: str) -> int:
    rows = ["usage: gaterunner COMMAND [OPTION...]", ""]
    for task, commands in TASKS.items():
        rows += [f"{task}:", *(f"  {name:9} {job}" for name, job in commands.items()), ""]
    rows.append("`gaterunner COMMAND --help` has the options.")
    if command in ("-h", "--help"):
        print(*rows, sep="\n")
        return OK
    if command:
        rows.insert(0, f"gaterunner: {quoted(command)} is not a command; options follow the command")
    print(*rows, sep="\n", file=sys.stderr)
    return USAGE
