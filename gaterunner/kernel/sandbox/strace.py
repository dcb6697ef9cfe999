"""Attaching strace to a gate from outside, so that a traced run is confined exactly as any other."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
from collections.abc import Iterator

from gaterunner.errors import Refusal

_FLUSH_S = 5  # strace exits by itself once the tree is gone; this is for one that does not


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
        # strace announces every child. Unread, that fills the pipe. Closed, it makes strace detach,
        # which never ends if a parent is in vfork and its child is stopped.
        reader = threading.Thread(target=tracer.stderr.read)
        try:
            said = os.fsdecode(tracer.stderr.readline()).strip()
            if not said.endswith("attached"):
                raise Refusal("INTERNAL", f"strace could not attach to the gate: {said}")
            reader.start()
            yield
            reader.join(_FLUSH_S)
        finally:
            tracer.kill()
            if reader.is_alive():
                reader.join()
