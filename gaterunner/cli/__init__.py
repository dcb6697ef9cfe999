"""The command line, which is the operator's. Each command is a module in `commands` with a `main(words)`."""

from __future__ import annotations

import json
import os
import sys

from gaterunner.errors import Refusal
from gaterunner.util.text import line, quoted
from gaterunner.util.version import VERSION

from . import endings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

OK, FINDING, USAGE, COULD_NOT_RUN = 0, 1, 2, 125
TASKS = {
    "Set up a project": {
        "init": "write a starter policy and gates",
        "trust": "pin the policy and the judges, and approve the tests",
        "falsify": "show that each gate can fail, or which changed lines the tests hold",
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
# These print a gate's output, or a diff, for another program to read. Only in a CI job is a character of it changed.
_VERBATIM = ("run", "output", "init")
_CI_VARIABLES = ("GITHUB_ACTIONS", "TF_BUILD", "TEAMCITY_VERSION")


def main() -> NoReturn:
    words = sys.argv[1:]
    endings.catch_all()
    try:
        status = dispatch(words)
    except SystemExit as ending:
        status = int(ending.code or 0)
    except KeyboardInterrupt:
        status = 130
    except Exception as error:
        if sys.flags.dev_mode:  # PYTHONDEVMODE=1 shows the traceback
            raise
        status = _fail("INTERNAL", f"{type(error).__name__}: {error}", words)  # exit 1 would pass for a finding
    if endings.received and status > 128:
        os._exit(128 + endings.received[0])  # Python's own shutdown would wait for threads that are still at work
    if words[:1] == ["run"] and status != COULD_NOT_RUN:
        os._exit(status)  # all is flushed and closed, and Python's own shutdown would slow a short call
    sys.exit(status)


def dispatch(words: list[str]) -> int:
    """Run a command, and return its exit status. After --help, wrong usage or a signal, it raises."""
    _prepare_streams(words)
    command = words[0] if words else ""
    if command == "serve" or (command in _VERBATIM and not any(map(os.environ.get, _CI_VARIABLES))):
        return _answer(words)
    from . import ci_log

    with ci_log.guarded():
        return _answer(words)


def _answer(words: list[str]) -> int:
    try:
        try:
            return _command(words)
        finally:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
    except BrokenPipeError:
        _drop_unwritten()
        return 141
    except Refusal as refusal:
        return _fail(refusal.code, refusal.message, words)
    except OSError as error:
        return _fail("INTERNAL", str(error), words)


def _prepare_streams(words: list[str]) -> None:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None and words[:1] != ["serve"]:  # the shell closed it
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")


def _command(words: list[str]) -> int:
    command = words[0] if words else ""
    if command == "--version":
        print("gaterunner", VERSION)
        return OK
    if command not in COMMANDS:
        return _help(command)
    status: int = __import__(f"gaterunner.cli.commands.{command}", fromlist=["main"]).main(words[1:])
    return status


def _fail(code: str, message: str, words: list[str]) -> int:
    """Say so on whichever stream still takes it: the failure may be that one does not."""
    said = [(sys.stderr, line(f"gaterunner: {code}: {message}"))]
    if "--json" in words and words[0] != "serve":
        said.insert(0, (sys.stdout, json.dumps({"ok": False, "code": code, "message": message})))
    for stream, sentence in said:
        try:
            print(sentence, file=stream, flush=True)
        except OSError:
            continue
    _drop_unwritten()
    return COULD_NOT_RUN


def _drop_unwritten() -> None:
    """Discard what a stream will not take. Python would try again at exit, complain, and exit 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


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
