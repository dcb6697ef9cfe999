"""grep.py STREAM REQUEST: search a spill in the current folder, and print NUMBER:LINE for each match."""

import itertools
import json
import os
import sys
import types

EXCERPT = 2000  # characters of a longer line, so that one line cannot take the whole page

# The package without its __init__, which would import the whole kernel.
sys.modules["gaterunner"] = package = types.ModuleType("gaterunner")
package.__path__ = [os.path.dirname(os.path.dirname(os.path.dirname(__file__)))]
paging = __import__("gaterunner.ledger.paging").ledger.paging

grep, first, last, room = json.loads(sys.argv[2])
try:
    pattern = paging.parse_pattern(grep)
except ValueError as error:
    sys.exit(f"grep: {error}")
with open(sys.argv[1], "rb") as spill:
    # A very long line comes in pieces. Showing it once lets the next page start after it.
    for number, pieces in itertools.groupby(paging.select(spill, first, last, pattern), lambda found: found[0]):
        _, piece = next(pieces)
        line = piece.rstrip(b"\r\n").decode(errors="replace")
        if len(line) > EXCERPT:
            start = max(0, pattern.search(line).start() - EXCERPT // 4)
            line = "[...]" * (start > 0) + line[start : start + EXCERPT] + "[...]" * (start + EXCERPT < len(line))
        sys.stdout.buffer.write(row := f"{number}:{line}\n".encode())
        sys.stdout.buffer.flush()  # what was found is kept, if the search is stopped
        if room < 0:  # this was one more than fits, which shows that there are more
            break
        room -= len(row)
