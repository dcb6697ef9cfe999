"""Memory, processes and temporary files, for the whole tree. Every hog here has a fixed bound."""

import os
import pty
import subprocess
import termios

import pytest

from gaterunner.kernel.supervise import memory
from harness import marked, marker, passed, wait_until

# Root can look into any folder and any mapping. Without its capabilities it sees what an ordinary user does.
ORDINARY = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []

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
    result = box.run(WORKERS, ["0", "50", "10", word], runner=runner)
    assert (result.status, result.code) == ("stopped", "MEMORY_LIMIT")
    assert "limits.memory" in result.message
    assert not marked(word)


def test_shared_pages_count_once(box, runner):
    box.policy('limits.memory = "200MiB"')
    result = box.run(WORKERS, ["80", "0", "0.7"], runner=runner)
    passed(result)
    assert 80 << 20 < result.usage.max_rss_bytes < 200 << 20


@pytest.fixture
def level_host(monkeypatch):
    """The host's memory seems not to grow, whatever this test and the ones beside it take."""
    monkeypatch.setattr(memory, "_host_used", lambda meminfo: 0)


CHURN = """
    import os, subprocess, sys, time
    held = b"x" * (120 << 20)
    end = time.monotonic() + 1.5
    while time.monotonic() < end:
        if sys.argv[1] == "programs":
            subprocess.run(["true"])
            continue
        for _ in range(6):
            if not os.fork():
                time.sleep(0.01)
                os._exit(0)
        for _ in range(6):
            os.wait()
"""


@pytest.mark.parametrize("kind", ["forks", "programs"])
def test_shared_pages_count_once_while_processes_come_and_go(box, runner, level_host, kind):
    box.policy('limits.memory = "200MiB"')
    passed(box.run(CHURN, [kind], runner=runner))


def test_a_gates_temporary_files_do_not_confirm_a_false_sample(box, needs, monkeypatch):
    needs("bwrap")
    box.policy('limits.memory = "200MiB"')
    at_start = iter([0])  # and from then on the host has grown by just what this gate takes, whatever runs beside it
    monkeypatch.setattr(memory, "_host_used", lambda meminfo: next(at_start, 240 << 20))
    source = '\n    open("/dev/shm/file", "wb").write(bytes(120 << 20))' + CHURN
    passed(box.run(source, ["forks"], runner="bwrap"))


def test_memory_counts_though_others_free_as_much(box, runner, level_host):
    box.policy('limits.memory = "200MiB"')
    assert box.run(WORKERS, ["0", "50", "10"], runner=runner).code == "MEMORY_LIMIT"


RELAYS = """
    import os, time
    end = time.monotonic() + 8
    for _ in range(4):
        time.sleep(0.2)  # so that no two are seen before they begin to fork
        if not os.fork():
            held = b"x" * (90 << 20)
            while time.monotonic() < end and not os.fork():
                pass
            os._exit(0)
    time.sleep(8)
"""


def test_memory_that_is_handed_from_fork_to_fork_counts(box, runner):
    box.policy('limits.memory = "200MiB"')
    assert box.run(RELAYS, runner=runner).code == "MEMORY_LIMIT"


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


# Each hog takes `MIB` mebibytes in a way that adds little or nothing to its resident size.
UNSEEN = """
import ctypes, mmap, os, socket, sys, time
libc = ctypes.CDLL(None)
libc.mmap.restype = libc.shmat.restype = ctypes.c_void_p
MIB, BLOCK = int(sys.argv[1]), b"x" * (1 << 20)
def memfd(mib, mapped=False):
    fd = libc.memfd_create(b"hog", 0)
    if mapped:
        libc.mmap(None, ctypes.c_long(mib << 20), mmap.PROT_READ, mmap.MAP_SHARED, fd, ctypes.c_long(0))
    for _ in range(mib):
        os.write(fd, BLOCK)
    return fd
{hog}
time.sleep(float(sys.argv[2]))
"""
UNSEEN_HOGS = {
    "a mapped memfd": "memfd(MIB, mapped=True)",
    "memfds that are mapped, then closed": "for _ in range(MIB // 10): os.close(memfd(10, mapped=True))",
    "a shared mapping, dropped from the page tables": """
view = mmap.mmap(-1, MIB << 20)
for _ in range(MIB):
    view.write(BLOCK)
    view.madvise(mmap.MADV_DONTNEED)""",
    "memfds in flight": """
ours, theirs = socket.socketpair()
for _ in range(MIB // 10):
    socket.send_fds(ours, [b"x"], [fd := memfd(10)])
    os.close(fd)""",
    "a process that hides its descriptors": "libc.prctl(4, 0, 0, 0, 0); memfd(MIB)",
    "detached System V segments": """
for _ in range(MIB // 10):
    address = libc.shmat(libc.shmget(0, ctypes.c_long(10 << 20), 0o600), None, 0)
    ctypes.memset(address, 1, 10 << 20)
    libc.shmdt(ctypes.c_void_p(address))""",
}


@pytest.mark.parametrize("hog", UNSEEN_HOGS)
def test_memory_that_is_not_resident_counts(box, hog):
    box.policy('limits.memory = "60MiB"')
    box.write("gate.py", UNSEEN.format(hog=UNSEEN_HOGS[hog]))
    runner, prefix = ("bwrap", []) if "System V" in hog else ("landlock", ORDINARY)
    result = box.json("run", "--runner", runner, "--timeout", "8", "gate.py", "300", "60", prefix=prefix)
    assert result["code"] == "MEMORY_LIMIT", result


def test_a_memfd_counts_once_however_it_is_held(box, runner):
    box.policy('limits.memory = "100MiB"')
    hog = "fd = memfd(MIB); view = mmap.mmap(fd, 0); view[::4096]; os.dup(fd); os.fork()"
    passed(box.run(UNSEEN.format(hog=hog), ["60", "0.5"], runner=runner))


def test_a_large_shared_mapping_that_is_hardly_used_is_no_hog(box, runner):
    box.policy('limits.memory = "2GiB"')
    passed(box.run(UNSEEN.format(hog="view = mmap.mmap(-1, 3 << 30); view.write(BLOCK)"), ["0", "0.3"], runner=runner))


FILES = """
import os, sys
os.chdir(os.environ["TMPDIR"])
def fill(name):
    with open(name, "wb") as file:
        file.write(bytes(int(sys.argv[1]) << 10))
{hog}
"""
FILE_HOGS = {
    "empty": "for n in range(int(sys.argv[1])): os.mknod(str(n))",
    "deeper than a path can name": "for _ in range(30): os.mkdir('d' * 200); os.chdir('d' * 200)\nfill('big')",
    "in closed folders": "os.makedirs('a/b'); fill('a/b/big'); os.chmod('a/b', 0o300); os.chmod('a', 0)",
}


@pytest.mark.parametrize("hog", FILE_HOGS)
def test_files_count_wherever_they_lie(box, runner, hog):
    box.policy('limits.tmp_bytes = "1MiB"')
    box.write("gate.py", FILES.format(hog=FILE_HOGS[hog]))
    prefix = ORDINARY if runner == "landlock" else []
    assert box.json("run", "--runner", runner, "gate.py", "1500", prefix=prefix)["code"] == "MEMORY_LIMIT"
    passed(box.run(FILES.format(hog=FILE_HOGS[hog]), ["100"], runner=runner))


def test_a_closed_folder_counts_while_the_gate_runs(box):
    box.policy('limits.tmp_bytes = "1MiB"')
    box.write("gate.sh", "mkdir -m 300 $TMPDIR/drop; head -c 100M /dev/zero > $TMPDIR/drop/big; sleep 60")
    result = box.json("run", "--runner", "landlock", "--timeout", "20", "gate.sh", prefix=ORDINARY)
    assert result["code"] == "MEMORY_LIMIT"


def test_measuring_leaves_a_test_of_permissions_alone(box):
    source = 'mkdir -m 0 $TMPDIR/shut; a=$(stat -c %z $TMPDIR/shut); sleep 0.3; [ "$a" = "$(stat -c %z $TMPDIR/shut)" ]'
    passed(box.run(source, name="gate.sh", runner="landlock"))


@pytest.mark.parametrize("target", ["$TMPDIR/big", "big"])
def test_a_large_copy_gives_no_room_for_other_writes(box, runner, target):
    box.policy('scratch = "copy"\nlimits.tmp_bytes = "2MiB"')
    box.write("large-already", bytes(8 << 20))
    source = f"rm large-already; head -c $1 /dev/zero > {target}"
    assert box.run(source, ["5M"], name="gate.sh", runner=runner, mode="scratch").code == "MEMORY_LIMIT"
    passed(box.run(source, ["1M"], name="gate.sh", runner=runner, mode="scratch"))


def test_a_deleted_file_counts_in_scratch_mode_too(box, runner):
    box.policy('limits.tmp_bytes = "2MiB"')
    source = "exec > big; rm big; head -c 5M /dev/zero; sleep 60"
    assert box.run(source, name="gate.sh", runner=runner, mode="scratch", timeout_s=20).code == "MEMORY_LIMIT"


@pytest.mark.parametrize(
    ("hog", "timeout_s", "code"), [("hog = b'x' * (150 << 20)", "30", b"MEMORY_LIMIT"), ("", "1.5", b"TOOL_TIMEOUT")]
)
def test_a_paused_terminal_stops_neither_the_samples_nor_the_time_out(box, hog, timeout_s, code):
    box.policy('limits.memory = "100MiB"')
    box.write("gate.py", f"import time\nprint('hello')\ntime.sleep(0.2)\n{hog}\ntime.sleep(60)")
    master, peer = pty.openpty()
    termios.tcflow(peer, termios.TCOOFF)
    command = box.command("run", "--timeout", timeout_s, box.workspace / "gate.py")
    with subprocess.Popen(command, stdout=peer, stderr=peer) as host, open(master, "rb", 0) as screen:
        try:
            wait_until(lambda: box.json("log", "--status", "stopped")["runs"], 20)
        finally:
            termios.tcflow(peer, termios.TCOON)
            os.close(peer)
        assert screen.readline() == b"hello\r\n"
        assert code in screen.readline()
    assert host.returncode == 124
