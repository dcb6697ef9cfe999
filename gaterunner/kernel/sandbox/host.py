"""What this host offers. These facts only rule runners out: a runner is chosen by really trying it."""

from __future__ import annotations

import os

from gaterunner.kernel.launcher import linux
from gaterunner.policy.toolchains import search_path
from gaterunner.util import paths
from gaterunner.util.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence


class Host(Record):
    abi: int  # Landlock's; 0 without it
    bwrap: str | None
    machine: str
    named_bwrap: str | None = None  # GATERUNNER_BWRAP


def inspect(untrusted: Sequence[str], environ: Mapping[str, str]) -> Host:
    """Look at this host. `untrusted` are the folders that a caller or a gate can write."""
    named = environ.get("GATERUNNER_BWRAP")
    return Host(linux.landlock_abi(), helper(named or "bwrap", untrusted, environ), os.uname().machine, named)


def helper(name: str, untrusted: Sequence[str], environ: Mapping[str, str]) -> str | None:
    """Find a program that will run outside the sandbox. It is never taken from an untrusted folder."""
    candidates = [name] if "/" in name else [os.path.join(folder, name) for folder in search_path(environ)]
    for candidate in candidates:
        if os.access(candidate, os.X_OK) and os.path.isfile(candidate):
            route = paths.Route(os.path.abspath(candidate))
            if not any(paths.within_any(step, untrusted) for step in [*route.links, route.real]):
                return route.real
    return None
