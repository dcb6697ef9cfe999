"""Starting one of the kernel's own programs, under a Python that no caller can have tampered with."""

from __future__ import annotations

import os
import sys

from gaterunner.util import paths


def real() -> str:
    """Return the path of the base Python. A virtual environment's may lie in the workspace."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def spawn(program: str, argument: str, stdin: int, workspace: str) -> int:
    """Start a program with no site packages and no library from the workspace, and return its process id."""
    libraries = [path for path in os.environ.get("LD_LIBRARY_PATH", "").split(":") if os.path.isabs(path)]
    safe = ":".join(path for path in libraries if not paths.within(os.path.realpath(path), workspace))
    argv = [real(), "-I", "-S", "-X", "utf8", os.path.abspath(program), argument]
    env = {"LD_BIND_NOW": "1"}  # or each of the launcher's forks would link the same C functions again
    if safe:
        env["LD_LIBRARY_PATH"] = safe
    return os.posix_spawn(argv[0], argv, env, file_actions=[(os.POSIX_SPAWN_DUP2, stdin, 0)])
