"""A gate is an ordinary process, and root's gate leaves no file that gives root away."""

import os
import stat
import sys

import pytest

from harness import DANGER, attempting, passed

# A prefix under which another seccomp listener is in place already, as under WSL and some container runtimes.
NO_LISTENER = [
    sys.executable,
    "-c",
    "import subprocess, sys, pyseccomp as s; f = s.SyscallFilter(s.ALLOW); f.add_rule(s.NOTIFY, 'acct'); f.load();"
    "sys.exit(subprocess.call(sys.argv[1:]))",
]


@pytest.mark.parametrize("call", ["setpgrp", "setsid"])
def test_the_first_process_can_lead_a_group_or_a_session(box, runner, call):
    source = f"import os\nbefore = os.getpgrp()\nos.{call}()\nprint(before != os.getpid() == os.getpgrp())"
    assert passed(box.run(source, runner=runner)) == "True\n"


def test_a_signal_to_its_own_group_reaches_only_the_gate(box, runner):
    result = box.run("kill -KILL 0", name="gate.sh", runner=runner)
    assert (result.status, result.signal) == ("failed", "SIGKILL")


def test_a_time_out_asks_every_group_to_end(box, runner):
    source = """
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        child = os.fork()
        os.setsid()
        signal.sigwait([signal.SIGTERM])
        if child:
            os.wait()
        print("parent" if child else "child")
    """
    result = box.run(source, runner=runner, timeout_s=2)
    assert (result.code, result.stdout.text) == ("TOOL_TIMEOUT", "child\nparent\n")


@pytest.mark.parametrize("policy", ["", 'private = ["shm"]'])
def test_another_thread_can_be_named_and_the_rest_of_proc_stays_read_only(box, runner, policy):
    source = attempting("""
        import ctypes, threading, time
        thread = threading.Thread(target=time.sleep, args=[60], daemon=True)
        thread.start()
        print(ctypes.CDLL(None).pthread_setname_np(ctypes.c_ulong(thread.ident), b"worker"))
        folder = f"/proc/self/task/{thread.native_id}"
        print(open(folder + "/comm").read().strip())
        print(*(attempt(os.open, path, os.O_RDWR) != "ok" for path in (folder + "/mem", "/proc/self/task/0/comm")))
    """)
    box.policy(policy)
    assert passed(box.run(source, runner=runner)) == "0\nworker\nTrue True\n"


def test_touching_dev_null_succeeds_and_changes_nothing(box, runner):
    file = box.write("file")
    before = os.stat("/dev/null").st_mtime_ns, file.stat().st_mtime_ns
    assert passed(box.run("touch /dev/null && ! touch file && echo ok", name="gate.sh", runner=runner)) == "ok\n"
    assert (os.stat("/dev/null").st_mtime_ns, file.stat().st_mtime_ns) == before


SET_ID = attempting("""
    import ctypes, struct
    libc = ctypes.CDLL(None, use_errno=True)
    def raw(function, *args):
        if function(*args) < 0:
            raise OSError(ctypes.get_errno(), "")
    def unnamed(mode):
        fd = os.open(".", os.O_TMPFILE | os.O_WRONLY, mode)
        os.link(f"/proc/self/fd/{fd}", f"unnamed{mode}", src_dir_fd=fd, follow_symlinks=True)
    def moved(mode):
        path = os.environ["TMPDIR"] + "/file"
        open(path, "w").close()
        os.chmod(path, mode)
        os.rename(path, f"moved{mode}")
    os.umask(0)
    for mode in (0o4700, 0o2710):
        def new(name):
            open(f"{name}{mode}", "w").close()
            return f"{name}{mode}"
        attempt(os.chmod, new("chmod"), mode)
        attempt(os.fchmod, os.open(new("fchmod"), os.O_RDONLY), mode)
        attempt(os.chmod, new("fchmodat"), mode, dir_fd=os.open(".", os.O_RDONLY))
        attempt(raw, libc.syscall, 452, -100, new("fchmodat2").encode(), mode, 0)
        attempt(os.open, f"open{mode}", os.O_CREAT, mode)
        attempt(raw, libc.creat, b"creat%d" % mode, mode)
        attempt(raw, libc.syscall, 437, -100, b"openat2%d" % mode, struct.pack("3Q", os.O_CREAT, mode, 0), 24)
        attempt(os.mknod, f"mknod{mode}", mode)
        attempt(unnamed, mode)
        attempt(moved, mode)
    attempt(os.setxattr, new("capable"), "security.capability", struct.pack("5I", 0x2000000, 1 << 23, 0, 0, 0))
    os.makedirs("shared", exist_ok=True)
    print(attempt(os.chmod, "shared", 0o2775), attempt(os.chmod, new("plain"), 0o755))
""")


def privileged(folder):
    files = [file for file in folder.iterdir() if file.is_file()]
    set_id = stat.S_ISUID | stat.S_ISGID
    return [file.name for file in files if file.stat().st_mode & set_id or "security.capability" in os.listxattr(file)]


@pytest.mark.parametrize("policy", ["", 'private = ["shm"]'])  # which sends every open to the broker
def test_roots_gate_leaves_no_set_uid_file_by_any_call(box, runner, policy):
    box.policy(policy)
    assert passed(box.run(SET_ID, runner=runner, mode="workspace-write")) == "ok ok\n"
    assert (box.workspace / "shared").stat().st_mode & stat.S_ISGID
    if os.geteuid() == 0:
        assert privileged(box.workspace) == []
        passed(box.run(SET_ID, mode=DANGER))
    # The control. Another user's gate is not held to this.
    assert len(privileged(box.workspace)) >= 16


def test_a_temporary_file_may_be_set_uid_where_it_cannot_be_kept(box, runner):
    source = 'cd "$TMPDIR"; : > file; chmod 4700 file; stat -c %a file'
    mode = "workspace-write" if runner == "bwrap" else "scratch"
    assert passed(box.run(source, name="gate.sh", runner=runner, mode=mode)) == "4700\n"


def test_bwrap_needs_no_broker(box, needs):
    needs("bwrap")
    box.write("gate.py", SET_ID + "open('/dev/null', 'r+')")
    result = box.json("run", "--mode", "workspace-write", "gate.py", prefix=NO_LISTENER)
    assert (result["status"], result["sandbox"]["runner"], result["sandbox"]["gaps"]) == ("passed", "bwrap", [])
    assert os.geteuid() != 0 or privileged(box.workspace) == []


def test_without_a_broker_landlock_gives_no_loopback(box):
    box.policy('private = ["loopback", "shm"]\nconnect = ["localhost:80"]\naccept_gaps = ["file-metadata"]')
    box.write("gate.py", attempting("import socket; print(attempt(socket.socket), attempt(os.listdir, '/dev/shm'))"))
    assert box.json("run", "--runner", "landlock", "gate.py", prefix=NO_LISTENER)["stdout"]["text"] == "EACCES EACCES\n"


def test_without_a_broker_the_gap_is_declared(box):
    box.write("gate.sh", "echo > $TMPDIR/a; chmod 600 $TMPDIR/a")
    words, prefix = ["--runner", "landlock", "gate.sh"], NO_LISTENER
    refused = box.json("run", *words, prefix=prefix)
    assert (refused["code"], refused["sandbox"]["gaps"]) == ("SANDBOX_UNAVAILABLE", ["file-metadata"])
    accepted = box.json("run", "--accept-gap", "file-metadata", *words, prefix=prefix)
    assert (accepted["status"], accepted["sandbox"]["enforcement"]) == ("passed", "partial")
