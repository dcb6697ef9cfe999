"""The circumstances of one confined run, as far as they can explain a failure."""

from __future__ import annotations

import os

from gaterunner.kernel import ABI_RENAME, Kernel, Run, Strategy, linux
from gaterunner.policy.plan import Plan
from gaterunner.util import paths, tables, text
from gaterunner.util.record import Record

TYPE_CHECKING = False  # importing typing would cost `gaterunner run` 2.6 ms
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

MOVED = "on Landlock, scratch mode runs in a copy elsewhere"


class Scene(Record):
    plan: Plan
    strategy: Strategy
    abi: int  # Landlock's
    environ: Mapping[str, str]  # the operator's
    refused: Sequence[str]  # the addresses that Landlock's broker kept the gate from

    @classmethod
    def of(cls, run: Run, kernel: Kernel | None) -> Scene:
        abi, environ = (kernel.host.abi, kernel.environ) if kernel else (linux.landlock_abi(), dict(os.environ))
        return cls(plan=run.plan, strategy=run.strategy, abi=abi, environ=environ, refused=run.refused)

    @property
    def is_moved(self) -> bool:
        """Whether the gate ran in a copy at another path. bwrap mounts its copy at the workspace's own."""
        return (self.strategy.runner, self.strategy.workspace) == ("landlock", "copy")

    def borrowed(self) -> list[str]:
        """The entries of the policy's `borrow` that this run's copy has borrowed."""
        if not (self.plan.policy.borrow and self.strategy.workspace == "copy"):
            return []
        from gaterunner.copies import borrow

        return borrow.listed(self.plan)

    def rows(self) -> list[dict[str, Any]]:
        """The rows of policy/hints.toml that could apply to this run."""
        access, strategy = self.plan.access, self.strategy
        has_loopback = strategy.runner == "bwrap" or "loopback" in access.private
        holds = {
            "offline": access.network == "none",
            "no-proxy": all(entry.startswith(("/", "localhost:")) for entry in access.connect),
            "loopback": has_loopback,
            "no-loopback": not has_loopback,
            "no-unix": not strategy.unix_sockets,
            "no-shm": not access.can_write("/dev/shm") and "shm" not in access.private,
            "no-tmp": not access.can_write("/tmp"),
            "no-rename": self.abi < ABI_RENAME,
            "git-file": os.path.isfile(access.workspace + "/.git"),
            "not-owner": os.geteuid() == 0 and strategy.workspace != "copy" and os.stat(access.workspace).st_uid != 0,
        }
        true = {strategy.runner, strategy.workspace, access.mode, *(name for name, value in holds.items() if value)}
        return [row for row in tables.load("hints")["hint"] if true.issuperset(row["when"])]

    def repository(self) -> str | None:
        """The larger repository of which the workspace is only a part."""
        workspace = self.plan.access.workspace
        if os.path.lexists(workspace + "/.git"):
            return None
        return next((folder for folder in paths.ancestors(workspace) if os.path.lexists(folder + "/.git")), None)

    def only_a_part(self) -> str:
        repository = self.repository()
        return text.line(
            f"the workspace is part of the repository at {repository}, whose other files and settings gates cannot "
            f'see; add read = ["{repository}"] to the policy, or make that the workspace'
        )
