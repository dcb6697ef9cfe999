"""`gaterunner output`."""

from __future__ import annotations

import sys

from gaterunner.cli import FINDING, OK, USAGE, ci_log, options
from gaterunner.kernel import spills
from gaterunner.ledger import paging
from gaterunner.util import state, text


def main(words: list[str]) -> int:
    parser = options.parser("output")
    parser.add_argument("run_id", metavar="RUN_ID")
    parser.add_argument("--stream", choices=spills.STREAMS, help="default: stdout, or stderr if only that has any")
    parser.add_argument("--lines", metavar="A:B", help="counted from 1, both ends included")
    parser.add_argument("--grep", metavar="RE", help="only the lines that match, each after its number")
    chosen = parser.parse_args(words)
    try:
        first, last = paging.parse_range(chosen.lines)
        pattern = paging.parse_pattern(chosen.grep)
    except ValueError as error:
        parser.error(text.line(str(error)))
    streams = [chosen.stream] if chosen.stream else spills.STREAMS
    path = next(filter(None, (spills.locate(state.locate(), chosen.run_id, name) for name in streams)), None)
    if not path:
        wanted = f"{' or '.join(streams)} of run {text.quoted(chosen.run_id)}"
        message = f"no {wanted}: the id is wrong, it printed nothing, or it was pruned"
        if chosen.json:
            options.print_json({"ok": False, "code": "BAD_REQUEST", "message": message})
        print("gaterunner:", message, file=sys.stderr)
        return USAGE
    found, is_shown = False, sys.stdout.isatty() or isinstance(sys.stdout, ci_log.InertStream)
    with open(path, "rb") as spill:
        rows = paging.select(spill, first, last, pattern)
        if chosen.json:
            lines = [{"line": number, "text": text.decode(row)} for number, row in rows]
            options.print_json({"run_id": chosen.run_id, "spill": path, "lines": lines})
            return FINDING if pattern and not lines else OK
        for number, row in rows:
            found = True
            if is_shown:
                sys.stdout.write(f"{number}:{text.decode(row)}" if pattern else text.decode(row))
            else:  # a pipe or a file gets the bytes as they were
                sys.stdout.buffer.write(b"%d:%b" % (number, row) if pattern else row)
    return FINDING if pattern and not found else OK
