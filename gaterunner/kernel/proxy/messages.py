"""What the session and the proxy tell each other, as lines of JSON on the proxy's standard streams.

The session sends one `Settings`. The proxy answers READY, and then each new `Event` before the gate can see its
effect. The end of its input tells it that the run is over, or that gaterunner has died.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Literal

READY = b"ready\n"
MOST_CONNECTIONS = 256  # at once, for one run. More wait their turn
MOST_HALF_CLOSED = 512  # besides those: ended by the gate, and not yet by the service. Past this, the oldest goes
MOST_REACHED = 100  # different destinations that are recorded
MOST_PROBLEMS = 8  # of each kind. With these bounds all events fit in a socket's buffer, to be read at the end

Kind = Literal["reached", "unrecorded", "unlisted", "address", "unreachable", "reset", "full"]


@dataclass(frozen=True)
class Settings:
    entries: list[str]  # the gate's `connect`
    listeners: dict[str, int]  # descriptors that the proxy inherits, named as by `network.listeners`


@dataclass(frozen=True)
class Event:
    """Something that happened to a connection.

    reached       `target` answered
    unrecorded    more than MOST_REACHED targets did
    unlisted      no entry covers `target`
    address       the name `target` resolved to `address`, which is refused for `reason`
    unreachable   `target` is allowed, but failed for `reason`
    reset         the Unix socket `target` broke a connection off, which cannot be passed on
    full          a connection had to wait for another to end
    """

    kind: Kind
    target: str = ""
    address: str = ""  # with the port
    reason: str = ""


def encode(message: Settings | Event) -> bytes:
    return json.dumps(asdict(message)).encode() + b"\n"
