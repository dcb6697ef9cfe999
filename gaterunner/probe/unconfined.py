"""A plain child process, with all that this one has. It is for the probes' controls and fixtures, never a gate."""

from __future__ import annotations

import contextlib
import subprocess
from collections.abc import Iterator, Mapping


@contextlib.contextmanager
def child(argv: list[str], cwd: str, env: Mapping[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, close_fds=False
    ) as process:
        try:
            yield process
        finally:
            process.kill()
