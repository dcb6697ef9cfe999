"""`gaterunner serve`."""

from __future__ import annotations

import gc
import os
import sys

from gaterunner.cli import options
from gaterunner.onboard import install_checks
from gaterunner.session import tool_schemas

JOBS = 8  # more calls than a model makes in one turn, and few enough for a laptop


def main(words: list[str]) -> int:
    parser = options.parser("serve")
    parser.add_argument(
        "-j", "--jobs", type=int, default=JOBS, metavar="N", help=f"gates at once; more wait (default: {JOBS})"
    )
    parser.add_argument("--brief", action="store_true", help="short answers; read_output has the rest")
    parser.add_argument("--held-out", metavar="DIR", help="tests that the vet tool runs, and no caller sees")
    chosen = parser.parse_args(words)
    if chosen.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not (sys.stdin and sys.stdout):  # closed, so that the next file opened would be taken for the protocol
        parser.error("standard input and output must be open: they carry the protocol")
    policy = options.policy(chosen)
    held_out = None
    if chosen.held_out is not None:
        from gaterunner.vet.held_out_files import refuse_if_readable

        if not (chosen.held_out and any(tool["name"] == "vet" for tool in tool_schemas.offered(policy))):
            parser.error("--held-out needs a folder, and a policy with `tests` or a gate with `report`")
        held_out = os.path.abspath(chosen.held_out)
        refuse_if_readable(policy, held_out)
    for warning in install_checks.warnings(policy):
        print("gaterunner: warning:", warning, file=sys.stderr)
    # The SDK is slow to import, and --help or a bad policy needs none of it. Its models are many and never
    # garbage: collecting them would slow the import, and later stall a call.
    gc.disable()
    from gaterunner.serve.server import serve
    from gaterunner.serve.tools import Settings

    gc.freeze()
    gc.enable()
    return serve(policy, Settings(jobs=chosen.jobs, is_brief=chosen.brief, held_out=held_out))
