"""A stream's digest is the same whichever thread works it out."""

import hashlib
import random
import threading
from pathlib import Path

import pytest

from gaterunner.kernel.supervise.digest import FLOOD_BYTES, Digest

NOISE = "import random, sys\nsys.stdout.buffer.write(random.Random(1).randbytes({}).hex().encode())\n"


def pieces(after_flood):
    """Enough to be a flood, and then so many more. No two are alike, so their order counts."""
    return [bytes(FLOOD_BYTES), *(random.Random(number).randbytes(100) for number in range(after_flood))]


@pytest.mark.parametrize("after_flood", [0, 1, 16, 17, 1000])
def test_a_flood_is_hashed_whole_and_in_order_by_a_thread_that_then_ends(after_flood):
    digest, threads = Digest(), set(threading.enumerate())
    for piece in pieces(after_flood):
        digest.add(piece)
    assert len(set(threading.enumerate()) - threads) == 1
    assert digest.finish() == digest.finish() == hashlib.sha256(b"".join(pieces(after_flood))).hexdigest()
    assert set(threading.enumerate()) <= threads


def test_less_than_a_flood_starts_no_thread():
    threads = set(threading.enumerate())
    Digest().add(bytes(FLOOD_BYTES - 1))
    assert set(threading.enumerate()) <= threads


def test_a_host_that_allows_no_more_threads_gets_the_same_digest(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    digest = Digest()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    for piece in pieces(40):
        digest.add(piece)
    assert digest.finish() == hashlib.sha256(b"".join(pieces(40))).hexdigest()


@pytest.mark.parametrize(("spill_bytes", "status"), [("32MiB", "passed"), ("18MiB", "stopped")])
def test_the_ledger_has_the_digest_of_a_flooding_gates_spill(box, cli, spill_bytes, status):
    box.policy(f'limits.spill_bytes = "{spill_bytes}"')
    threads = set(threading.enumerate())
    result = box.run(NOISE.format(10 << 20))
    spilled = Path(result.stdout.spill).read_bytes()
    assert result.status == status and len(spilled) > FLOOD_BYTES
    assert set(threading.enumerate()) <= threads
    (run,) = cli("log", "--json").json["runs"]
    assert run["stdout"] == {"bytes": len(spilled), "sha256": hashlib.sha256(spilled).hexdigest()}
