"""Searching a spill with a caller's pattern, as a gate of gaterunner's own.

`re` cannot be interrupted and holds the GIL. The `regex` package can time a match out, but not a
compilation, and takes 250 MiB to compile `(a{1000}){1000}`. The supervisor already bounds both.
"""

from __future__ import annotations

import json
import os
import sys

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel
from gaterunner.policy import keys
from gaterunner.policy.model import DANGER, READ_ONLY, Env, Limits, Policy, Request
from gaterunner.session import builtin
from gaterunner.session.core import Session
from gaterunner.util import tables, text

SEARCH_S = 5
MOST_CHARS = 1000
_MEMORY = 256 << 20
_PACKAGE = os.path.realpath(tables.PACKAGE_ROOT)
_SCRIPT = os.path.join(_PACKAGE, "data", "tools", "grep.py")


def search(
    session: Session, spill: str, grep: str, first: int, last: int | None, cancel: Cancel
) -> tuple[list[tuple[int, bytes]], bool]:
    """Matching lines, each after its number, up to more than fit the cap; and whether the search finished.

    Raises Refusal.
    """
    if len(grep) > MOST_CHARS:
        raise Refusal("BAD_REQUEST", f"grep has {len(grep)} characters; at most {MOST_CHARS} are allowed")
    folder, stream = os.path.split(spill)
    request = Request(_SCRIPT, [stream, json.dumps([grep, first, last, session.policy.limits.output_bytes])])
    result, printed = builtin.run(session, _policy(session.policy, folder), request, {}, cancel)
    complaint = result.stderr.text.strip().rpartition("\n")[2]
    if complaint.startswith("grep: "):
        raise Refusal("BAD_REQUEST", complaint.removeprefix("grep: ") + "; put \\ before a character meant as it is")
    if result.status not in ("passed", "stopped"):
        raise Refusal(
            result.code if result.status == "error" and result.code else "INTERNAL",
            f"the search could not be run: {text.line(result.message or complaint)}; `lines` needs no search",
        )
    rows = printed.split(b"\n")[:-1]
    return [(int(row.partition(b":")[0]), row + b"\n") for row in rows], result.status == "passed"


def _policy(outer: Policy, folder: str) -> Policy:
    """One run's spills as the workspace, and none of the operator's grants."""
    bounds = {"timeout_s": SEARCH_S, "memory": _MEMORY, "max_arg_chars": 16 * MOST_CHARS}  # JSON can spell one in 12
    return builtin.empty_policy(outer, folder)._replace(
        mode=DANGER if outer.mode == DANGER else READ_ONLY,  # the operator may have no sandbox to offer
        roots=(_PACKAGE,),
        interpreters={".py": os.path.realpath(sys.executable)},  # not through a .venv, which a caller may edit
        env=Env(passed=(), set={"PYTHONDONTWRITEBYTECODE": "1"}),
        limits=Limits(**keys.fields(keys.LIMITS, bounds)),
        trusted=True,
    )
