"""Name the guarded keys that changed in a settings file, such as pyproject.toml."""

from __future__ import annotations

from gaterunner.util import text
from gaterunner.vet.context import Context
from gaterunner.vet.findings import Kind

NAME = "settings"
KINDS = (Kind.JUDGE_CHANGED,)


def run(context: Context) -> None:
    change = context.change
    for path, keys in change.changed_keys.items():
        message = f"{path} changes {text.listed(keys, 5)}, which can decide a verdict{change.approved.remedy}"
        diff = change.diff([path])
        context.find("review", Kind.JUDGE_CHANGED, message, path=path, line=change.first_line(path), diff=diff)
