"""Memory, processes and temporary files, for the whole tree. Every hog here has a fixed bound."""

import pytest

from harness import marked, marker, passed

WORKERS = """
    import os, sys, time
    shared = bytearray(int(sys.argv[1]) << 20)
    shared[::4096] = bytes([1]) * len(shared[::4096])
    for _ in range(6):
        if not os.fork():
            os.setsid()
            own = b"x" * (int(sys.argv[2]) << 20)
            break
    time.sleep(float(sys.argv[3]))
"""


def test_memory_is_summed_over_the_tree(box, runner):
    box.policy('limits.memory = "200MiB"')
    word = marker()
    result = box.run(WORKERS, ["0", "50", "60", word], runner=runner)
    assert (result.status, result.code) == ("stopped", "MEMORY_LIMIT")
    assert "limits.memory" in result.message
    assert not marked(word)


def test_shared_pages_count_once(box, runner):
    box.policy('limits.memory = "200MiB"')
    result = box.run(WORKERS, ["80", "0", "0.7"], runner=runner)
    passed(result)
    assert 80 << 20 < result.usage.max_rss_bytes < 200 << 20


@pytest.mark.parametrize(
    "hog",
    [
        "fd = os.memfd_create('x')\nfor _ in range(150): os.write(fd, bytes(1 << 20))",
        "threading.Thread(target=lambda: [time.sleep(0.2), b'x' * (150 << 20), time.sleep(60)]).start()\n"
        "ctypes.CDLL(None).syscall({'x86_64': 60, 'aarch64': 93}[os.uname().machine], 0)",
    ],
    ids=["in a memfd", "behind a first thread that has exited"],
)
def test_memory_out_of_plain_sight_counts(box, runner, hog):
    box.policy('limits.memory = "100MiB"')
    result = box.run(f"import ctypes, os, threading, time\n{hog}\ntime.sleep(60)", runner=runner, timeout_s=20)
    assert result.code == "MEMORY_LIMIT"


def test_processes_are_counted_and_threads_are_not(box, runner):
    box.policy("limits.processes = 10")
    spawn = "for n in $(seq $1); do setsid sleep $2 & done; wait"
    assert box.run(spawn, ["30", "60"], name="gate.sh", runner=runner).code == "PROCESS_LIMIT"
    passed(box.run(spawn, ["9", "0.3"], name="gate.sh", runner=runner))
    threads = "import threading, time\nfor _ in range(40): threading.Thread(target=time.sleep, args=[0.3]).start()"
    passed(box.run(threads, runner=runner))


@pytest.mark.parametrize(
    ("source", "mode"),
    [
        ("head -c $1 /dev/zero > $TMPDIR/big", "read-only"),
        ("head -c $1 /dev/zero > $HOME/big; [ $1 = 1M ] || sleep 60", "read-only"),
        ("exec > $TMPDIR/big; rm $TMPDIR/big; head -c $1 /dev/zero; [ $1 = 1M ] || sleep 60", "read-only"),
        ("head -c $1 /dev/zero > big", "scratch"),
    ],
)
def test_temporary_files_are_limited(box, runner, source, mode):
    box.policy('limits.tmp_bytes = "4MiB"')
    box.write("large-already", bytes(6 << 20))
    result = box.run(source, ["20M"], name="gate.sh", runner=runner, mode=mode, timeout_s=20)
    assert (result.status, result.code) == ("stopped", "MEMORY_LIMIT")
    assert "limits.tmp_bytes" in result.message
    passed(box.run(source, ["1M"], name="gate.sh", runner=runner, mode=mode))


def test_usage_counts_children(box, runner):
    source = """
        import os, time
        if not os.fork():
            while time.process_time() < 0.2: pass
            os._exit(0)
        os.wait()
    """
    assert box.run(source, runner=runner).usage.cpu_s >= 0.19


def test_a_folder_that_the_gate_made_hard_to_remove_vanishes(box, runner):
    source = """
        import os
        os.chdir(os.environ["TMPDIR"])
        for _ in range(1500):
            os.mkdir("deep")
            os.chdir("deep")
        os.mkdir("unlistable", 0o300)
        open("unlistable/file", "w")
    """
    passed(box.run(source, runner=runner))
    assert not list((box.root / "tmp").iterdir())
