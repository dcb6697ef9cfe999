"""Holding a call's arguments to the published schema, which the SDK does not do."""

from __future__ import annotations

import json
from typing import Any

from jsonschema import Draft202012Validator

from gaterunner.errors import Refusal
from gaterunner.session.tool_schemas import Tool
from gaterunner.util.text import listed, quoted

_MOST_ITEMS = 2000


class Checker:
    def __init__(self, tool: Tool) -> None:
        self._name = tool["name"]
        self._fields: dict[str, Any] = tool["input_schema"]["properties"]
        self._validator = Draft202012Validator(tool["input_schema"])

    def refusal(self, arguments: dict[str, Any]) -> Refusal | None:
        """What is wrong, and what would be accepted."""
        # This runs in the event loop. Admission checks every item of a list again, in a thread.
        starts = {name: value[:_MOST_ITEMS] if isinstance(value, list) else value for name, value in arguments.items()}
        if (error := next(self._validator.iter_errors(starts), None)) is None:
            return None
        takes = ", ".join(f"{name} ({_kind(field)})" for name, field in self._fields.items()) or "no arguments"
        if unknown := [quoted(name) for name in arguments if name not in self._fields]:
            message = f"unknown argument {listed(unknown, 5)}; {self._name} takes {takes}"
        elif error.path:
            name = str(error.path[0])
            message = f"{name} must be {_kind(self._fields[name])}, not {quoted(arguments[name])}"
            if arguments[name] is None:
                message += "; leave out an argument that is not needed"
        else:
            message = f"{error.message}; {self._name} takes {takes}"
        return Refusal("BAD_REQUEST", message)


def _kind(field: dict[str, Any]) -> str:
    if field["type"] == "array":
        return f"a list, each item {_kind(field['items'])}"
    if "enum" in field:
        return "one of " + listed([json.dumps(choice, ensure_ascii=False) for choice in field["enum"]], 20)
    return f"a {field['type']}"
