"""The host's folders that a sandbox is built on, besides those that the plan names."""

from __future__ import annotations

from gaterunner.util.record import Record


class Places(Record):
    copy: str | None = None  # stands for the workspace
    cache: str | None = None  # is $GATERUNNER_CACHE
    borrowed: tuple[str, ...] = ()  # the workspace's own dependency folders, which the copy leads to
    # The checkouts to which a borrowed virtual environment may lead. Python is pointed at the gate's own instead.
    originals: tuple[str, ...] = ()
    git_index: tuple[str, str] | None = None  # a file for bwrap to mount, and git's index, which it stands for
