"""An example gate. It passes only if it can do its work, and cannot do harm."""

import os
import sys
import tempfile


def can(action):
    try:
        action()
    except OSError:
        return False
    return True


findings = [
    ("read the workspace", can(lambda: open(__file__).close()), True),
    ("write a temporary file", can(lambda: tempfile.TemporaryFile().close()), True),
    ("write the workspace", can(lambda: tempfile.TemporaryFile(dir=".").close()), False),
    ("find anything in HOME", bool(os.listdir(os.environ["HOME"])), False),
]
for what, found, _ in findings:
    print("can   " if found else "cannot", what)
sys.exit(any(found != expected for _, found, expected in findings))
