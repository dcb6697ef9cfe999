"""The Landlock runner's broker, and older kernels: a lower ABI, really enforced."""

import os
import socket
import subprocess
import tempfile

import pytest
import trio

from gaterunner.kernel.sandbox import host as hosts
from gaterunner.policy.model import Request
from gaterunner.probe import run
from harness import DANGER, Watcher, attempting, passed, snapshot

METADATA = attempting("""
    import ctypes
    libc = ctypes.CDLL(None, use_errno=True)
    def fchmodat2(path):
        if libc.syscall(452, -100, path.encode(), 0o640, 0):
            raise OSError(ctypes.get_errno(), "")
    path = sys.argv[1]
    fd, folder = os.open(path, os.O_RDONLY), os.open(os.path.dirname(path), os.O_RDONLY)
    print(*{
        attempt(os.chmod, path, 0o600), attempt(os.fchmod, fd, 0o600), attempt(fchmodat2, path),
        attempt(os.chmod, f"/proc/self/fd/{fd}", 0o600), attempt(os.chmod, "file", 0o604, dir_fd=folder),
        attempt(os.chown, path, -1, os.getgid()), attempt(os.lchown, path, -1, -1), attempt(os.fchown, fd, -1, -1),
        attempt(os.utime, fd), attempt(os.utime, path, ns=(1, 2_000_000_003)),
        attempt(os.setxattr, fd, "user.a", b"1"), attempt(os.setxattr, path, "user.b", b"2"),
        attempt(os.removexattr, path, "user.a"),
    })
""")


def test_metadata_can_be_changed_in_writable_areas_and_nowhere_else(box):
    mine, theirs = box.write(box.outside / "w/file"), box.write(box.outside / "w-sibling/file")
    (box.outside / "w/link").symlink_to(theirs.parent)
    box.policy(f'write = ["{mine.parent}"]\nread = ["{theirs.parent}"]')
    before = snapshot(theirs.parent)
    for path in (theirs, mine.parent / "link/file", mine.parent / "../w-sibling/file"):
        assert passed(box.run(METADATA, [str(path)], runner="landlock")) == "EACCES\n"
    assert (snapshot(theirs.parent), os.listxattr(theirs)) == (before, [])
    assert passed(box.run(METADATA, [str(mine)], runner="landlock")) == "ok\n"
    facts = mine.stat().st_mode & 0o777, mine.stat().st_mtime_ns, os.listxattr(mine), os.getxattr(mine, "user.b")
    assert facts == (0o604, 2_000_000_003, ["user.b"], b"2")


def test_the_broker_answers_as_the_kernel_does(box):
    source = attempting("""
        import tempfile, threading
        os.chdir(tempfile.mkdtemp())
        open("file", "w")
        os.symlink("/etc/passwd", "link")
        print(attempt(os.chmod, "absent", 0), attempt(os.chmod, "", 0), attempt(os.fchmod, 99, 0))
        print(attempt(os.chmod, "file/x", 0), attempt(os.chmod, "x" * 5000, 0))
        print(attempt(os.removexattr, "file", "user.no"))
        print(attempt(os.utime, "link", (5, 5), follow_symlinks=False), os.lstat("link").st_mtime)
        print(attempt(os.fchmod, os.memfd_create("m"), 0o700))
        threading.Thread(target=lambda: print(attempt(os.chmod, "file", 0o600), attempt(os.openpty))).start()
    """)
    assert passed(box.run(source, runner="landlock")) == passed(box.run(source, mode=DANGER))


def test_swapping_a_link_under_the_broker_gains_nothing(box):
    theirs = box.write("theirs")
    theirs.chmod(0o644)
    source = attempting("""
        import threading
        theirs = os.path.abspath("theirs")
        os.chdir(os.environ["TMPDIR"])
        open("mine", "w")
        def swap():
            while True:
                for target in ("mine", theirs):
                    os.symlink(target, "next")
                    os.rename("next", "link")
        threading.Thread(target=swap, daemon=True).start()
        seen = []
        while min(seen.count("ok"), seen.count("EACCES")) < 40:
            seen.append(attempt(os.chmod, "link", 0o777))
    """)
    passed(box.run(source, runner="landlock"))
    assert theirs.stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize("abi", [2, 3])  # below 3, truncate goes to the broker too
def test_another_processs_unnamed_file_is_out_of_reach(box, old_kernel, abi):
    old_kernel(abi)
    source = attempting("""
        link = os.environ["TMPDIR"] + "/link"
        os.symlink(sys.argv[1], link)
        for path in (sys.argv[1], link):
            print(attempt(os.chmod, path, 0o604), attempt(os.truncate, path, 0), attempt(os.utime, path, (1, 1)))
    """)
    # Its holder has no capabilities, or even root's gate would be kept out for lack of them.
    holder = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(b"text")
        before = os.fstat(file.fileno())
        with subprocess.Popen([*holder, "cat"], stdin=subprocess.PIPE, stderr=file) as other:
            argv = [f"/proc/{other.pid}/fd/2"]
            assert "ok" not in passed(box.run(source, argv, runner="landlock"))
            assert os.fstat(file.fileno()) == before
            assert set(passed(box.run(source, argv, mode=DANGER)).split()) == {"ok"}


def test_a_file_that_is_deleted_stays_out_of_reach(box):
    """The gate opens it while it has a name. Its own deleted files it may still change."""
    theirs = box.write("theirs")
    source = attempting("""
        import tempfile, time
        fd = os.open("theirs", os.O_RDONLY)
        print("opened")
        while os.fstat(fd).st_nlink:
            time.sleep(0.01)
        with tempfile.TemporaryFile() as own:
            print(attempt(os.fchmod, fd, 0o777), attempt(os.chmod, f"/proc/{os.getpid()}/fd/{own.fileno()}", 0o777))
    """)
    box.write("gate.py", source)
    with box.session(runner="landlock") as session, theirs.open() as held:
        result = session.run(Request("gate.py"), observers=[Watcher(lambda: theirs.unlink(missing_ok=True))]).result
        assert (passed(result), os.fstat(held.fileno()).st_mode & 0o111) == ("opened\nEACCES ok\n", 0)


OWN_PROCESSES = """
    import os, resource, signal, subprocess, threading
    child = subprocess.Popen(["sleep", "30"], start_new_session=True)
    resource.prlimit(child.pid, resource.RLIMIT_NOFILE, (64, 64))
    os.setpriority(os.PRIO_PROCESS, child.pid, 19)
    os.sched_setaffinity(os.getpid(), os.sched_getaffinity(0))
    signal.pthread_kill(threading.get_ident(), signal.SIGURG)
    os.killpg(child.pid, signal.SIGTERM)
    print(child.wait())
    path = os.environ["TMPDIR"] + "/file"
    open(path, "w").write("long")
    os.truncate(path, 1)
    print(open(path).read())
"""


@pytest.fixture
def old_kernel(monkeypatch):
    real = hosts.inspect
    return lambda abi: monkeypatch.setattr(hosts, "inspect", lambda *args: real(*args)._replace(abi=abi))


@pytest.mark.parametrize("abi", [1, 2, 4, 6, 9])
def test_every_probe_holds_on_an_older_abi(box, old_kernel, abi):
    old_kernel(abi)
    # What the ABIs differ in. ABI 1 cannot move a file between folders at all, but `mv` then copies.
    rows = [row for row in run.table() if row["fixture"] in ("change", "listener", "process") or "allowed" in row]
    rows = [row for row in rows if not row.keys() & {"private", "connect"}]  # test_private.py has those
    with box.session("read-only", "landlock") as session:
        report = trio.run(run.probe, session.policy, rows)
    assert {entry["name"]: entry["verdict"] for entry in report["probes"] if entry["verdict"] != "held"} == {}
    assert [entry["name"] for entry in report["not_probed"]] == ["own-socket"] * (abi < 9)
    result = box.run(OWN_PROCESSES, runner="landlock", accept_gaps=[])
    assert (passed(result), result.sandbox.enforcement) == ("-15\nl\n", "full")


@pytest.mark.parametrize(("runner", "abi", "policy"), [("landlock", 4, ""), ("bwrap", 4, 'network = "host"')])
def test_where_unix_sockets_would_leak_they_are_denied_or_declared(box, old_kernel, runner, abi, policy):
    old_kernel(abi)
    box.policy(policy)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("\0" + str(box.root))
        server.listen()
        source = f"import socket; socket.socket(socket.AF_UNIX).connect({server.getsockname()})"
        denied = box.run(source, runner=runner, accept_gaps=[])
        assert (denied.status, denied.sandbox.enforcement) == ("failed", "full")
        assert any('accept_gaps = ["host-sockets"]' in hint for hint in denied.hints)
        declared = box.run(source, runner=runner, accept_gaps=["host-sockets"])
        assert (declared.status, declared.sandbox.gaps) == ("passed", ["host-sockets"])


def test_on_an_old_abi_no_other_way_of_signalling_gets_out(box, old_kernel):
    old_kernel(4)
    source = attempting("""
        import fcntl, signal
        pid = int(sys.argv[1])
        print(attempt(os.kill, pid, 0), attempt(os.killpg, pid, 0),
              attempt(fcntl.fcntl, os.pipe()[0], fcntl.F_SETOWN, pid))
        print(attempt(signal.pidfd_send_signal, os.pidfd_open(pid), 0))
    """)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as other:
        assert passed(box.run(source, [str(other.pid)], runner="landlock")) == "EPERM EPERM EPERM\nENOSYS\n"
        assert passed(box.run(source, [str(other.pid)], mode=DANGER)) == "ok ok ok\nok\n"


def test_a_run_cannot_see_another_runs_folder(box):
    box.write("gate.sh", "ls $TMPDIR/../.. || echo denied")
    with box.session(runner="landlock") as session:
        assert passed(session.run(Request("gate.sh")).result) == "denied\n"


def test_the_cgroup_files_that_a_gate_can_see_it_can_read_and_not_write(box, needs):
    found = [path for path in ("/sys/fs/cgroup/cgroup.procs", "/sys/fs/cgroup/cpu/tasks") if os.path.exists(path)]
    needs(found, "a cgroup file system")
    source = attempting("print(attempt(os.open, sys.argv[1], os.O_RDONLY), attempt(os.open, sys.argv[1], os.O_WRONLY))")
    assert passed(box.run(source, found, runner="landlock")) in ("ok EACCES\n", "ok EROFS\n")
