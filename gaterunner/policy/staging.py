"""What a service, and never a caller, may say about the files that a run in scratch mode starts from."""

from __future__ import annotations

from gaterunner.util.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Staging(Record):
    # A folder whose content the gate finds in place of the workspace's. Dependencies are still borrowed.
    source: str | None = None
    # Changes the copy before the gate sees it. It may raise Refusal.
    prepare_copy: Callable[[str], None] | None = None


IN_PLACE = Staging()  # the workspace as it stands
