"""Choosing a runner by really trying it, and failing closed."""

import os
import sys

import pytest

from harness import NO_LANDLOCK, NO_USER_NAMESPACES, attempting, wrap_bwrap

ESCAPE = attempting("print('ran', attempt(open, '../outside/escaped', 'w'), attempt(open, 'written', 'w'))")


def assert_refused(box, result, *words):
    assert (result["status"], result["code"]) == ("error", "SANDBOX_UNAVAILABLE")
    assert result["sandbox"]["enforcement"] == "none"
    assert result["stdout"]["bytes"] == 0
    assert not (box.outside / "escaped").exists()
    assert all(word in result["message"] for word in words), result["message"]


def assert_confined(box, result, runner):
    assert (result["status"], result["sandbox"]["runner"]) == ("passed", runner), result
    assert result["sandbox"]["enforcement"] == "full"
    assert not (box.outside / "escaped").exists()
    assert not (box.workspace / "written").exists()


@pytest.fixture(autouse=True)
def script(box, needs):
    needs("bwrap")
    box.write("gate.py", ESCAPE)


def test_the_control_escapes(box):
    box.json("run", "--mode", "danger-full-access", "gate.py")
    assert (box.outside / "escaped").exists()


def test_bwrap_comes_first(box):
    assert_confined(box, box.json("run", "gate.py"), "bwrap")


def test_without_user_namespaces_landlock_takes_over(box):
    assert_confined(box, box.json("run", "gate.py", prefix=NO_USER_NAMESPACES), "landlock")
    assert_refused(box, box.json("run", "--runner", "bwrap", "gate.py", prefix=NO_USER_NAMESPACES), "namespace")


def test_without_bwrap_landlock_takes_over(box):
    assert_confined(box, box.json("run", "gate.py", env=os.environ | {"GATERUNNER_BWRAP": "/absent"}), "landlock")


def test_without_landlock_bwrap_stands_alone(box):
    assert_confined(box, box.json("run", "gate.py", prefix=NO_LANDLOCK), "bwrap")


def test_with_neither_nothing_runs(box):
    prefix = NO_USER_NAMESPACES + NO_LANDLOCK
    assert_refused(box, box.json("run", "gate.py", prefix=prefix), "bwrap failed", "landlock is not enabled", "doctor")
    assert box.cli("run", "gate.py", prefix=prefix).returncode == 125
    without = os.environ | {"GATERUNNER_BWRAP": "/absent"}
    assert_refused(box, box.json("run", "gate.py", prefix=NO_LANDLOCK, env=without), "install the bubblewrap package")


@pytest.mark.parametrize("call", ["landlock_restrict_self", "seccomp", "capset"])
def test_a_set_up_that_fails_halfway_starts_nothing(box, call):
    breaking = [sys.executable, "-c", NO_LANDLOCK[2].replace("444", repr(call))]
    assert_refused(box, box.json("run", "gate.py", prefix=breaking), call)


def test_a_call_that_only_pretends_to_work_is_found_out(box):
    pretending = [sys.executable, "-c", NO_LANDLOCK[2].replace("errno.ENOSYS", "0").replace("444", "446")]
    assert_refused(box, box.json("run", "--runner", "landlock", "gate.py", prefix=pretending), "did not take effect")


RUN_THE_COMMAND = "os.execv('/bin/sh', argv[argv.index('--') + 1 :])"
BROKEN = {
    "fails": ("sys.exit('bwrap: out of order')", "out of order"),
    "does nothing": ("sys.exit(0)", "made no sandbox"),
    "confines nothing": (RUN_THE_COMMAND, "made no sandbox"),
    "claims a sandbox": (f"os.write(3, b'{{\"child-pid\": %d}}' % os.getpid())\n{RUN_THE_COMMAND}", "host's user"),
    "shares the network": ("argv.remove('--unshare-net')", "host's net"),
    "binds writably": ("argv = [word.replace('--ro-bind', '--bind') for word in argv]", "writable"),
    "shows the root": (
        "argv[1:1] = ['--bind', '/', '/']; argv[argv.index('--') : 0] = ['--bind', '/', '/']",
        "host's /",
    ),
    "shows /proc": ("argv[argv.index('--') : 0] = ['--bind', '/proc', '/proc']", "host's /proc"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_bwrap_is_never_believed(box, name):
    edit, reason = BROKEN[name]
    env = wrap_bwrap(box, edit)
    assert_refused(box, box.json("run", "--runner", "bwrap", "gate.py", env=env), reason)
    assert_confined(box, box.json("run", "gate.py", env=env), "landlock")


def test_a_wrapped_bwrap_that_changes_nothing_works(box):
    assert_confined(box, box.json("run", "gate.py", env=wrap_bwrap(box, "")), "bwrap")
