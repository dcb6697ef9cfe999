"""A starter as the text of a policy, laid out for a person to read and edit."""

from __future__ import annotations

import json
from typing import Any

from gaterunner.policy.model import SCRATCH

from .finders.common import row
from .starter import Starter

_WIDTH = 100
_OPENING = """\
# What agents may run here. `gaterunner check` runs these gates, `gaterunner falsify` shows that each
# can fail, and `gaterunner trust` approves this file, the judges and the tests.
version = 1
"""
ABOUT = {
    "private": '# On Landlock too, a test may start a server of its own ("loopback"), or a process pool ("shm").\n',
    "read": "# The Python that the project's environment was made from.\n",
    "borrow": "# Data that git ignores. Gates read them where they are. Remove one that a gate writes to.\n",
    "tests": "# A caller may add to these and edit them. `gaterunner vet` runs them as they were approved.\n",
    "judges": (
        "# Scripts and settings that decide verdicts. Once they are approved, no gate runs while one differs.\n"
        "# Those that do not exist are named because adding one would change a verdict.\n"
    ),
}
_EXAMPLE = """
# [gates.tests]
# script = "gates/tests.sh"
"""
_NO_FAULT = """
# Describe a broken workspace that this gate must reject:
# [[gates.{name}.faults]]
# name = "broken"
# write = {{ "path/to/source" = "content that is wrong" }}
"""
ABSENT = "  # until {program} is installed"


def whole(starter: Starter, mode: str) -> str:
    about_mode = "  # a gate may write to the workspace, and its writes are dropped" if mode == SCRATCH else ""
    text = f'{_OPENING}mode = "{mode}"{about_mode}\nroots = []  # named gates only\n'
    for name, items in {"read": starter.read, "borrow": starter.borrow}.items():
        if items:
            text += f"\n{ABOUT[name]}{pair(name, items)}"
    for name, items in {"private": starter.private, "tests": starter.tests, "judges": starter.judges}.items():
        text += f"\n{ABOUT[name]}{pair(name, items)}"
    return text + ("".join(gate(starter, name, mode) for name in starter.gates) or _EXAMPLE)


def gate(starter: Starter, name: str, mode: str) -> str:
    table = dict(starter.gates[name])
    faults = table.pop("faults", ())
    if mode != SCRATCH and ("keep" in table or "outputs" in table or starter.uses[name].builds):
        table["mode"] = SCRATCH  # these keys mean nothing in another mode, and a build must write
    text = f"\n[gates.{key(name)}]\n" + "".join(pair(*each) for each in table.items())
    is_fixer = "keep" in table
    if name in starter.absent and not is_fixer:
        text = text.replace("manual = true", "manual = true" + ABSENT.format(program=starter.absent[name]))
    for fault in faults:
        text += fault_table(name, fault)
    return text if faults or row(starter.uses[name].tool).get("manual") else text + _NO_FAULT.format(name=key(name))


def key(name: str) -> str:
    return name if name.isascii() and "." not in name else value(name)


def fault_table(name: str, fault: dict[str, Any]) -> str:
    return f"\n[[gates.{key(name)}.faults]]\n" + "".join(pair(*each) for each in fault.items())


def pair(name: str, item: Any) -> str:
    text = f"{name} = {value(item)}\n"
    if len(text) <= _WIDTH or not isinstance(item, list):
        return text
    return f"{name} = [\n{rows(item)}]\n"


def rows(items: list[str]) -> str:
    """Lay out a list's items, each with its comma, on as few indented lines as they fit."""
    lines: list[str] = []
    for item in map(value, items):
        if not lines or len(lines[-1]) + len(item) + 2 > _WIDTH:
            lines.append("   ")
        lines[-1] += f" {item},"
    return "".join(f"{line}\n" for line in lines)


def value(item: Any) -> str:
    if isinstance(item, list):
        return f"[{', '.join(map(value, item))}]"
    if isinstance(item, dict):
        return "{ " + ", ".join(f"{value(name)} = {value(each)}" for name, each in item.items()) + " }"
    if isinstance(item, str) and "\\" in item and "'" not in item and item.isprintable():
        return f"'{item}'"  # a regular expression reads better with its backslashes single
    return json.dumps(item, ensure_ascii=False)
