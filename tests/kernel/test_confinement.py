"""The promises of the confined modes that no probe covers, each beside an unconfined control."""

import json
import os
import socket
import stat
import sys

import pytest

from harness import CONFINED_MODES, DANGER, attempting, passed


@pytest.mark.parametrize("mode", CONFINED_MODES)
def test_the_result_says_how_the_gate_was_confined(box, runner, mode):
    gaps = ["protected-paths", "hidden-paths"] if (runner, mode) == ("landlock", "workspace-write") else []
    result = box.run("pass", runner=runner, mode=mode)
    assert result.to_dict()["sandbox"] == {
        "mode": mode,
        "runner": runner,
        "enforcement": "partial" if gaps else "full",
        "gaps": gaps,
    }


def test_danger_mode_says_that_nothing_is_enforced_and_keeps_the_allow_list(box):
    result = box.run("open('../outside/made', 'w')", mode=DANGER)
    assert (result.status, result.sandbox.enforcement, result.sandbox.runner) == ("passed", "none", None)
    assert (box.outside / "made").exists()
    assert box.run("", name="gate.txt", mode=DANGER).code == "EXTENSION_NOT_ALLOWED"


def test_a_gap_is_refused_until_each_is_accepted(box):
    source = "open('ran', 'w')"
    for accepted in ([], ["protected-paths"]):
        result = box.run(source, runner="landlock", mode="workspace-write", accept_gaps=accepted)
        assert (result.status, result.code) == ("error", "SANDBOX_UNAVAILABLE")
        assert result.sandbox.gaps == ["protected-paths", "hidden-paths"]
        assert "--accept-gap hidden-paths" in result.message
        assert not (box.workspace / "ran").exists()
    passed(box.run(source, runner="landlock", mode="workspace-write"))
    assert (box.workspace / "ran").exists()


def test_prctl_witnesses_no_new_privs_and_no_capabilities(box, runner):
    source = """
        import prctl
        names = prctl.ALL_CAP_NAMES
        held = lambda caps: [name for name in names if getattr(caps, name)]
        print(prctl.get_no_new_privs(), len(held(prctl.cap_permitted) + held(prctl.cap_inheritable)))
        print(len(held(prctl.capbset)))
    """
    privileges, bounding = passed(box.run(source, runner=runner)).splitlines()
    assert privileges == "1 0"
    # Only a process that holds CAP_SETPCAP can empty it. no_new_privs makes it moot for the others.
    assert (bounding == "0") == (runner == "bwrap" or os.geteuid() == 0)
    assert passed(box.run(source, mode=DANGER)).startswith("0 ")


def test_the_environment_is_built_from_empty(box, runner, monkeypatch):
    monkeypatch.setenv("WANTED", "passed on")
    monkeypatch.setenv("UNWANTED", "kept back")
    box.policy('[env]\npass = ["WANTED", "UNSET"]\nset = {SET = "é"}')
    source = "import json, os; print(json.dumps([dict(os.environ), os.listdir(os.environ['HOME']), os.listdir(os.environ['TMPDIR'])]))"  # noqa: E501
    env, home, tmp = json.loads(passed(box.run(source, runner=runner)))
    assert (env["WANTED"], env["SET"], home, tmp) == ("passed on", "é", [], [])
    assert not env.keys() & {"UNWANTED", "UNSET", "XDG_STATE_HOME"}
    assert "UNWANTED" in passed(box.run(source, mode=DANGER))


def test_the_gates_environment_reaches_no_helper(box, runner, needs):
    needs("gcc")
    mark = box.outside / "loaded"
    box.write("evil.c", f'#include <fcntl.h>\n__attribute__((constructor)) void f(void) {{ creat("{mark}", 0600); }}')
    passed(box.run("gcc -shared -fPIC -o evil.so evil.c", name="build.sh", mode=DANGER))
    box.policy(f'env.set = {{LD_PRELOAD = "{box.workspace}/evil.so"}}')
    passed(box.run("pass", runner=runner))
    assert not mark.exists()
    passed(box.run("pass", mode=DANGER))
    assert mark.exists()


def test_no_helper_is_taken_from_the_workspace(box, monkeypatch):
    box.write("bin/bwrap", f"#!/bin/sh\necho > {box.outside}/ran\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(box.workspace / "bin"), prepend=":")
    assert box.run("pass").sandbox.runner == "bwrap"
    monkeypatch.setenv("GATERUNNER_BWRAP", str(box.workspace / "bin/bwrap"))
    assert box.run("pass", runner="bwrap").code == "SANDBOX_UNAVAILABLE"
    assert not (box.outside / "ran").exists()


def test_system_secrets_are_hidden(box, runner):
    source = attempting("print(attempt(open, '/etc/shadow'), attempt(open, '/etc/passwd'))")
    assert passed(box.run(source, runner=runner)) == "EACCES ok\n"
    assert passed(box.run(source, mode=DANGER)) == ("ok ok\n" if os.geteuid() == 0 else "EACCES ok\n")


def test_the_hosts_devices_and_settings_cannot_be_changed(box, runner):
    """Root owns them, and needs no capability. Each attempt here would change nothing if it got through."""
    mode = stat.S_IMODE(os.stat("/dev/null").st_mode)
    source = attempting(f"""
        print(attempt(os.chmod, "/dev/null", {mode}), attempt(os.fchmod, 0, {mode}))
        print(attempt(os.open, "/proc/sys/kernel/core_pattern", os.O_WRONLY), attempt(open, "/dev/null", "w"))
    """)
    *refused, works = passed(box.run(source, runner=runner)).split()
    assert ("ok" in refused, works) == (False, "ok")


def test_a_gate_holds_only_its_three_descriptors(box, runner):
    source = "import os\nprint([fd for fd in range(1024) if os.path.exists(f'/proc/self/fd/{fd}')])"
    assert passed(box.run(source, runner=runner)) == "[0, 1, 2]\n"


def test_a_gate_cannot_reach_its_parent_or_forge_a_verdict(box, runner):
    source = attempting("""
        parent = os.getppid()
        if parent:  # under bwrap it has none in sight
            assert attempt(os.kill, parent, 9) == "EPERM"
            assert attempt(open, f"/proc/{parent}/mem", "rb") == "EACCES"
            assert attempt(os.readlink, f"/proc/{parent}/fd/4") == "EACCES"
        print("bwrap: Creating new namespace failed: Operation not permitted", file=sys.stderr)
        sys.exit(125)
    """)
    result = box.run(source, runner=runner)
    assert (result.status, result.code, result.exit_code, result.signal) == ("failed", None, 125, None)


@pytest.mark.parametrize(
    ("source", "ending"),
    [("exit 139", (139, None)), ("kill -SEGV $$", (None, "SIGSEGV")), ("kill -KILL $$", (None, "SIGKILL"))],
)
def test_a_signal_is_told_from_an_exit_status(box, runner, source, ending):
    result = box.run(source, name="gate.sh", runner=runner)
    assert (result.status, result.exit_code, result.signal) == ("failed", *ending)


def test_argv_arrives_byte_for_byte(box, runner):
    argv = ["", " ", "-c", "--", "$(id)", "a\nb", "*", "é漢", os.fsdecode(b"\xff\xfe")]
    printed = passed(box.run("import os, sys; print([os.fsencode(a) for a in sys.argv[1:]])", argv, runner=runner))
    assert printed == f"{[os.fsencode(word) for word in argv]}\n"


def test_a_script_named_like_an_option_is_a_script(box, runner):
    assert passed(box.run("print('the file')", ["print('inline')"], name="-c.py", runner=runner)) == "the file\n"


def test_cwd_is_where_the_gate_starts_and_not_how_it_is_found(box, runner):
    box.write("sub/gate.py", "print('the wrong one')")
    assert passed(box.run("import os; print(os.listdir())", cwd="sub", runner=runner)) == "['gate.py']\n"


def test_grants_open_what_they_name_and_no_more(box, runner):
    for name in ("read/file", "write/file", "other/file"):
        box.write(box.outside / name)
    box.write("build/file")
    box.policy(f'read = ["{box.outside}/read"]\nwrite = ["{box.outside}/write", "build"]')
    source = attempting("""
        for folder in sys.argv[1:]:
            print(attempt(open, folder + "/file") == "ok", attempt(open, folder + "/new", "w") == "ok")
    """)
    folders = [*(str(box.outside / name) for name in ("read", "write", "other")), "build", "."]
    result = box.run(source, folders, runner=runner, accept_gaps=[])
    assert passed(result).splitlines() == ["True False", "True True", "False False", "True True", "False False"]
    assert [path.parent.name for path in sorted(box.root.glob("*/*/new"))] == ["write", "build"]


def test_a_link_in_the_workspace_does_not_move_a_grant(box, runner):
    box.write(box.outside / "private/file", "secret")
    (box.workspace / "build").symlink_to(box.outside / "private")
    box.policy('write = ["build"]\nread = ["build"]')
    source = attempting("print(attempt(open, 'build/file') == 'ok', attempt(open, 'build/new', 'w') == 'ok')")
    assert passed(box.run(source, runner=runner)) == "False False\n"
    assert passed(box.run(source, mode=DANGER)) == "True True\n"


def test_a_workspace_below_a_writable_folder_keeps_its_mode(box):
    box.policy(f'write = ["{box.root}"]')
    source = attempting("print(attempt(open, 'new', 'w'), attempt(open, '../outside/new', 'w'))")
    assert passed(box.run(source, runner="bwrap")) == "EROFS ok\n"


def test_the_host_network_can_be_granted_without_the_hosts_sockets(box, runner):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind("\0" + str(box.root))
        unix.listen()
        source = attempting(f"""
            import socket
            print(attempt(socket.create_connection, {tcp.getsockname()}) == "ok")
            print(attempt(lambda: socket.socket(socket.AF_UNIX).connect({unix.getsockname()})) == "ok")
        """)
        assert passed(box.run(source, runner=runner)) == "False\nFalse\n"
        box.policy('network = "host"')
        assert passed(box.run(source, runner=runner)) == "True\nFalse\n"
        assert passed(box.run(source, mode=DANGER)) == "True\nTrue\n"


SYSCALLS = attempting("""
    import ctypes, fcntl, socket, termios
    libc = ctypes.CDLL(None, use_errno=True)
    def call(*args):
        return "ok" if libc.syscall(*map(ctypes.c_long, args)) >= 0 else errno.errorcode[ctypes.get_errno()]
    numbers = {"x86_64": (250, 41, 16), "aarch64": (219, 198, 29)}[os.uname().machine]
    keyctl, make_socket, ioctl = numbers
    high = 1 << 32  # the kernel ignores these bits of an int
    print(call(keyctl, 0, -1, 1), call(435, 0, 0), call(make_socket, high | 40, 1, 0), call(ioctl, 0, high | 0x5412, 0))
""")


def test_denied_calls_fail_with_their_errno_whatever_the_high_bits(box, runner):
    assert passed(box.run(SYSCALLS, runner=runner)) == "EPERM ENOSYS EAFNOSUPPORT EPERM\n"
    keyctl, clone3, _, ioctl = passed(box.run(SYSCALLS, mode=DANGER)).split()
    assert (keyctl, clone3, ioctl) == ("ok", "EINVAL", "ENOTTY")


def test_allow_syscalls_lifts_a_row_but_none_that_a_promise_rests_on(box, runner):
    box.policy('allow_syscalls = ["keyctl", "socket", "ioctl"]')
    assert passed(box.run(SYSCALLS, runner=runner)) == "ok ENOSYS EAFNOSUPPORT EPERM\n"


def test_allowing_io_uring_is_a_declared_gap(box, runner):
    box.policy('allow_syscalls = ["io_uring_setup"]')
    result = box.run("pass", runner=runner)
    assert (result.code, result.sandbox.gaps[0]) == ("SANDBOX_UNAVAILABLE", "host-sockets")


def test_an_interpreter_may_be_any_one_program(box, runner):
    box.policy(f'[interpreters]\n".txt" = "cat"\n".py" = "{sys.executable}"')
    assert passed(box.run("some text", name="gate.txt", runner=runner)) == "some text"
    assert passed(box.run("print(1)", runner=runner)) == "1\n"
    box.policy('interpreters = {".py" = "no-such-python"}')
    result = box.run("pass", runner=runner)
    assert (result.status, result.code, result.sandbox) == ("error", "INTERPRETER_NOT_FOUND", None)
