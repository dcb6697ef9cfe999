"""The words of `run` and `explain`: options, then a script or a gate, then words that are the script's."""

from __future__ import annotations

from types import SimpleNamespace

from gaterunner.policy.model import Request

from . import options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FLAGS: dict[str, dict[str, Any]] = {
    "--gate": {"metavar": "NAME", "help": "a named gate, in place of SCRIPT"},
    "--timeout": {"metavar": "S", "type": float, "help": "seconds, up to the policy's max_timeout_s"},
    "--cwd": {"metavar": "DIR", "help": "the folder in the workspace that the gate starts in"},
}


def parse(command: str, words: list[str], flags: dict[str, dict[str, Any]]) -> tuple[Any, Request]:
    known = options.COMMON | flags
    own, rest = _split(words, known)
    chosen = _quick(own, known)
    if chosen is None or not (rest or chosen.gate or command == "explain"):
        parser = options.parser(command, flags)
        parser.usage = f"gaterunner {command} [OPTION...] (SCRIPT | --gate NAME) [ARG...]"
        chosen = parser.parse_args(own)
        if not (rest or chosen.gate or command == "explain"):
            parser.error("give a SCRIPT, or --gate NAME")
    script = options.from_shell(rest.pop(0)) if rest and chosen.gate is None else None
    return chosen, Request(script, rest, chosen.gate, options.from_shell(chosen.cwd), None, chosen.timeout)


def _split(words: list[str], known: dict[str, dict[str, Any]]) -> tuple[list[str], list[str]]:
    """argparse would take a `--` from among the script's words. After --gate, an unknown option is the gate's."""
    at, has_gate = 0, False
    while at < len(words) and words[at].startswith("-") and words[at] != "--":
        flag, equals, _ = words[at].partition("=")
        if has_gate and flag not in known:
            break
        has_gate = has_gate or flag == "--gate"
        at += 2 if flag in known and not equals and known[flag].get("action") != "store_true" else 1
    return words[:at], words[at + (words[at : at + 1] == ["--"]) :]


def _quick(words: list[str], known: dict[str, dict[str, Any]]) -> Any:
    """Well-formed options, without the cost of importing argparse. None for all else, which is left to it."""
    values = {flag: settings.get("default") for flag, settings in known.items()}
    pending = words[::-1]
    try:
        while pending:
            settings = known[flag := pending.pop()]
            value = settings.get("action") == "store_true" or settings.get("type", str)(pending.pop())
            if value not in settings.get("choices", [value]):
                return None
            values[flag] = [*(values[flag] or ()), value] if settings.get("action") == "append" else value
    except (KeyError, IndexError, ValueError):
        return None
    return SimpleNamespace(**{flag[2:].replace("-", "_"): value for flag, value in values.items()})
