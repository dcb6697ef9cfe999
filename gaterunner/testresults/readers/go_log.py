"""Cut the log of `go test -json` down as it is read. It holds every line that any test printed.

The output of a test that passes is dropped, and so is the middle of any other's. No outcome is ever dropped.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import BinaryIO

from gaterunner.testresults.model import MOST_BYTES, Unreadable
from gaterunner.testresults.project import Project
from gaterunner.util import text

MOST_LOG_BYTES = 1 << 30
_CHUNK_BYTES = 1 << 20
_MOST_TEST_BYTES = 1 << 17  # how much of one test's events is kept
_MOST_OUTPUT_BYTES = MOST_BYTES // 4  # how much of all tests' events is kept, beyond a little for each
_LEAST_TEST_BYTES = 1 << 10
_TIME = rb'\{(?:"Time":"[^"\n]*+",)?'
_SUBJECT = rb'"Package":"[^"\n]*+"(?:,"Test":"(?:[^"\\\n]++|\\.)*+")?+'
# All consecutive output of one test is a single match, so a chatty test costs little time in Python.
_EVENTS = re.compile(
    _TIME + rb'"Action":"output",(?P<printer>' + _SUBJECT + rb'),"Output":.*\n'
    rb"(?:" + _TIME + rb'"Action":"output",(?P=printer),"Output":.*\n)*+'
    rb"|" + _TIME + rb'"Action":"(?P<action>\w+)",(?P<subject>' + _SUBJECT + rb")(?P<rest>.*)\n"
    rb"|.*\n"
)


def condense(log: BinaryIO, project: Project) -> bytes:
    kept = bytearray()
    running: dict[bytes, bytearray] = {}  # the events so far of each test or package that has not ended
    held = 0  # bytes of such events, in `running` or in `kept`
    for found in _matches(log, project):
        subject, action = found["printer"] or found["subject"], found["action"]
        if not subject:
            kept += found[0]
        elif action == b"pass":
            held -= len(running.pop(subject, b""))
            kept += b'{"Action":"pass",' + subject + found["rest"] + b"\n"
        elif action in (b"fail", b"skip"):
            kept += running.pop(subject, b"")
            kept += found[0]
        else:
            events = running.setdefault(subject, bytearray())
            held -= len(events)
            events += found[0]
            _cut_middle(events, _MOST_TEST_BYTES if held < _MOST_OUTPUT_BYTES else _LEAST_TEST_BYTES)
            held += len(events)
        if max(len(kept), held) > MOST_BYTES:
            raise Unreadable(f"it is larger than {text.size(MOST_BYTES)} even without the output of its tests")
    return bytes(kept) + b"".join(running.values())


def _matches(log: BinaryIO, project: Project) -> Iterator[re.Match[bytes]]:
    while chunk := log.read(_CHUNK_BYTES):
        project.checkpoint()
        chunk += log.readline(_CHUNK_BYTES)
        yield from _EVENTS.finditer(chunk if chunk.endswith(b"\n") else chunk + b"\n")


def _cut_middle(events: bytearray, most: int) -> None:
    """If these lines pass `most` bytes, leave the first and the last of them, in about half as many."""
    if len(events) > most:
        del events[events.index(b"\n", most // 4) + 1 : events.rfind(b"\n", 0, -(most // 4)) + 1]
