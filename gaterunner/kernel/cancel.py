"""Ending a call from outside it."""

from __future__ import annotations

import os

from gaterunner.errors import Refusal


class Cancel:
    """Lets any thread, or a signal handler, end a call."""

    def __init__(self) -> None:
        self.is_set = False
        self.fd = os.eventfd(0)

    def set(self) -> None:
        self.is_set = True
        os.eventfd_write(self.fd, 1)

    def check(self) -> None:
        if self.is_set:
            raise Refusal("CANCELLED", "the call was cancelled before its gate started")

    def __enter__(self) -> Cancel:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)
