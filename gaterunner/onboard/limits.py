"""Telling the operator which limits Linux enforces on this host, and which gaterunner can only sample."""

from __future__ import annotations

import os
from collections.abc import Mapping

from gaterunner.kernel import usable_cgroup
from gaterunner.policy.model import Limits

_REMEDY = "for a hard limit, start gaterunner under `systemd-run --user --scope -p Delegate=yes`"


def hard_limits(runner: str | None, environ: Mapping[str, str], limits: Limits) -> dict[str, str]:
    """Say for each limit whether Linux enforces it here. Each sentence starts with "hard: " or "sampled: "."""
    said = dict.fromkeys(("memory", "processes"), f"sampled: a quick gate can overshoot; {_REMEDY}")
    said["tmp_bytes"] = "sampled: a quick gate can overshoot"
    if runner == "bwrap":
        said["tmp_bytes"] = "hard: each temporary folder has that size; empty files and scratch writes are sampled"
        if os.geteuid() != 0:
            said["processes"] = "hard: sampled, and Linux caps threads at 16 times the limit, or at 4096"
    if parent := usable_cgroup(environ, limits):
        said["memory"] = f"hard: sampled, and a cgroup in {parent} caps memory and tmp_bytes together"
        said["processes"] = f"hard: sampled, and a cgroup in {parent} caps threads at 16 times the limit, or at 4096"
    return said
