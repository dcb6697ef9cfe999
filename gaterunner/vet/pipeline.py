"""The checks that `vet` takes, in order."""

from __future__ import annotations

from collections.abc import Collection
from typing import Protocol

from .checks import (
    approved_tests,
    call_state,
    changed_lines,
    committed_tests,
    copy_faults,
    declared_dependencies,
    duties,
    exit_status,
    gates,
    held_out,
    judges,
    knows_the_tests,
    missing_tests,
    new_tests,
    settings,
    silenced,
    special_cases,
    stale_build,
    twins,
    weakened_tests,
)
from .context import Context
from .findings import Kind


class Check(Protocol):
    """What each module in `checks/` offers.

    A module may also have `start(context)`, which is called before any check runs. It passes the runs that it is
    likely to want to `Executor.start`, so that they go side by side with the gates.
    """

    @property
    def NAME(self) -> str:
        """What progress reports and the ledger call this check."""

    @property
    def KINDS(self) -> Collection[Kind]:
        """The kinds of finding that this check may report."""

    def run(self, context: Context) -> None:
        """Add this check's findings and notes to the context."""


# A check may read what those before it left in the context: `gates` leaves the outcomes on the changed tree, and
# `approved_tests` leaves those with the approved tests restored.
CHECKS: tuple[Check, ...] = (
    judges,
    settings,
    declared_dependencies,
    gates,
    # These two may find that a gate's failure says nothing about the change.
    stale_build,
    copy_faults,
    approved_tests,
    missing_tests,
    weakened_tests,
    duties,
    committed_tests,
    silenced,
    twins,
    exit_status,
    special_cases,
    knows_the_tests,
    call_state,
    new_tests,
    changed_lines,
    # This one is last, so that a worker spends no try at it on a change that another check rejects.
    held_out,
)
