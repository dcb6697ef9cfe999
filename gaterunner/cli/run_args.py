"""The words of `run` and `explain`: options, then a script or a gate, then words that are the script's.

These are parsed here, and never by argparse, which only lays out the help. It would take options and `--` from
among the script's words, and importing it would slow every `gaterunner run`.
"""

from __future__ import annotations

from types import SimpleNamespace

from gaterunner.policy.model import Request
from gaterunner.util.text import quoted

from . import OK, options

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse
    from typing import Any

FLAGS: dict[str, dict[str, Any]] = {
    "--gate": {"metavar": "NAME", "help": "a named gate, in place of SCRIPT"},
    "--timeout": {"metavar": "S", "type": float, "help": "seconds, up to the policy's max_timeout_s"},
    "--cwd": {"metavar": "DIR", "help": "the folder in the workspace that the gate starts in"},
}


def parse(command: str, words: list[str], flags: dict[str, dict[str, Any]]) -> tuple[Any, Request]:
    """Parse the words, with `flags` described as for argparse. Exits 0 after --help, and 2 after wrong usage."""
    known = options.COMMON | flags
    values = {flag: settings.get("default") for flag, settings in known.items()}
    rest = list(words)
    while rest and rest[0].startswith("-"):
        flag, equals, attached = rest[0].partition("=")
        if rest[0] == "--":
            del rest[0]
            break
        if flag not in known and values["--gate"] is not None:
            break  # the gate's own option
        if flag in ("-h", "--help"):
            _usage(command, flags).print_help()
            raise SystemExit(OK)
        del rest[0]
        try:
            if flag not in known:
                raise ValueError("there is no such option")
            values[flag] = _value(known[flag], values[flag], attached if equals else None, rest)
        except ValueError as error:
            _usage(command, flags).error(f"argument {flag}: {error}")
    chosen = SimpleNamespace(**{flag[2:].replace("-", "_"): value for flag, value in values.items()})
    if not (rest or chosen.gate or command == "explain"):
        _usage(command, flags).error("give a SCRIPT, or --gate NAME")
    script = options.from_shell(rest.pop(0)) if rest and chosen.gate is None else None
    cwd = options.from_shell(chosen.cwd)
    return chosen, Request(script=script, argv=rest, gate=chosen.gate, cwd=cwd, mode=None, timeout_s=chosen.timeout)


def _value(settings: dict[str, Any], so_far: Any, attached: str | None, rest: list[str]) -> Any:
    """Return an option's new value, which follows its `=` or is taken off `rest`. Raises ValueError."""
    if settings.get("action") == "store_true":
        if attached is not None:
            raise ValueError("it takes no value")
        return True
    if attached is None and not rest:
        raise ValueError("it needs a value")
    word = rest.pop(0) if attached is None else attached
    if "choices" in settings and word not in settings["choices"]:
        raise ValueError(f"{quoted(word)} is not one of {', '.join(settings['choices'])}")
    value = settings.get("type", str)(word)
    return [*(so_far or ()), value] if settings.get("action") == "append" else value


def _usage(command: str, flags: dict[str, dict[str, Any]]) -> argparse.ArgumentParser:
    parser = options.parser(command, flags)
    parser.usage = f"gaterunner {command} [OPTION...] (SCRIPT | --gate NAME) [ARG...]"
    return parser
