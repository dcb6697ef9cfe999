"""Attaching strace to a gate from outside, so that a traced run is confined exactly as any other."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator

from ..errors import Refusal


@contextlib.contextmanager
def attached(strace: str, pid: int, log: int) -> Iterator[None]:
    """Write the failed calls of `pid` and its descendants to the descriptor `log`."""
    argv = [strace, "-f", "-y", "--failed-only", "-s", "4096", "-e", "signal=none", "-p", str(pid)]
    argv += ["-o", f"/proc/self/fd/{log}"]
    with subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env={},
        pass_fds=[log],
    ) as tracer:
        assert tracer.stderr
        try:
            said = os.fsdecode(tracer.stderr.readline()).strip()
            if not said.endswith("attached"):
                raise Refusal("INTERNAL", f"strace could not attach to the gate: {said}")
            tracer.stderr.close()  # it announces every child; unread, that would fill the pipe
            yield
            tracer.wait(5)
        finally:
            tracer.kill()
