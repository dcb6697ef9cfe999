"""Deadlines, and the death of the whole tree."""

import os
import signal
import subprocess
import threading
import time

import psutil
import pytest

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel
from gaterunner.kernel.observer import Observer
from gaterunner.policy.model import Request
from harness import DANGER, Watcher, marked, marker, passed, wait_until

# A child, and a grandchild in a session of its own. Both ignore SIGTERM, hold the pipes, and end by themselves.
TREE = """
    import os, signal, sys, time
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    ready, tell = os.pipe()
    if not os.fork():
        os.setsid()
        os.fork()
        os.close(tell)
        time.sleep(120)
        os._exit(0)
    os.close(tell)
    os.read(ready, 1)
    print("started")
    time.sleep(float(sys.argv[2]))
"""


@pytest.fixture(params=["bwrap", "landlock", DANGER])
def how(request):
    return {"mode": DANGER} if request.param == DANGER else {"runner": request.param}


def flags(how):
    return [word for name, value in how.items() for word in (f"--{name}", value)]


def test_a_time_out_keeps_the_output_and_kills_the_tree(box, how):
    word = marker()
    result = box.run(TREE, [word, "120"], timeout_s=1.5, **how)
    assert (result.status, result.code, result.stdout.text) == ("stopped", "TOOL_TIMEOUT", "started\n")
    assert not marked(word)


def test_a_gate_may_tidy_up_at_a_time_out_but_not_pass(box, how):
    result = box.run("trap 'echo tidied; exit 0' TERM; sleep 120 & wait", name="gate.sh", timeout_s=1, **how)
    assert (result.status, result.code, result.stdout.text) == ("stopped", "TOOL_TIMEOUT", "tidied\n")


def test_the_gates_exit_ends_the_tree_though_children_hold_the_pipes(box, how):
    word = marker()
    assert passed(box.run(TREE, [word, "0"], timeout_s=60, **how)) == "started\n"
    assert not marked(word)


def test_a_process_that_keeps_forking_away_is_caught(box, how):
    word = marker()
    source = """
        import os, time
        if not os.fork():
            end = time.time() + 20
            while time.time() < end:
                if os.fork():
                    os._exit(0)
                os.setsid()
                open("beat", "w").write(str(time.time()))
        while not os.path.exists("beat"):
            time.sleep(0.01)
    """
    passed(box.run(source, [word], **{"mode": "workspace-write"} | how))
    (box.workspace / "beat").unlink()
    passed(box.run("import time; time.sleep(0.1)", name="pause.py"))
    assert not (box.workspace / "beat").exists()


def test_the_monitor_ends_a_gate_whose_supervisor_is_stuck(box, how, monkeypatch):
    monkeypatch.setattr("gaterunner.kernel.supervise.supervisor.BACKSTOP_S", 0.1)
    box.write("gate.py", TREE)
    word = marker()
    stuck = Watcher(lambda: wait_until(lambda: not marked(word)))
    with box.session(**how) as session:
        result = session.run(Request("gate.py", [word, "120"], timeout_s=2), None, [stuck]).result
    assert (result.code, result.stdout.text) == ("TOOL_TIMEOUT", "started\n")
    assert not [hint for hint in result.hints if "AssertionError" in hint]  # which the wait would have raised


class Hesitant(Observer):
    """Keeps a gate waiting once its process has the command, and then lets it start or refuses it."""

    def __init__(self, refuses):
        self.refuses = refuses

    def on_start(self, run, so_far):
        self.pid = run.pid
        time.sleep(0.3)
        if self.refuses:
            raise Refusal("INTERNAL", "not this time")


@pytest.mark.parametrize("refuses", [True, False])
def test_a_gate_that_is_refused_at_the_last_moment_never_starts(box, runner, refuses):
    box.write("gate.sh", "touch ran")
    observer = Hesitant(refuses)
    with box.session(runner=runner, mode="workspace-write") as session:
        result = session.run(Request("gate.sh"), None, [observer]).result
    wait_until(lambda: not psutil.pid_exists(observer.pid))
    assert (result.status, (box.workspace / "ran").exists()) == (("error", False) if refuses else ("passed", True))


def test_a_cancel_kills_the_tree(box, how):
    word = marker()
    box.write("gate.py", TREE)
    seen = []
    with box.session(**how) as session, Cancel() as cancel:
        watcher = Watcher(lambda: (seen.append(len(marked(word))), cancel.set()))
        result = session.run(Request("gate.py", [word, "120"]), cancel, [watcher]).result
        assert (result.status, result.code, seen[0]) == ("stopped", "CANCELLED", 3)
        assert not marked(word)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_the_tree_dies_with_gaterunner(box, how, number):
    word = marker()
    box.write("gate.py", TREE.replace("sys.argv[2]", "120"))
    command = box.command("run", *flags(how), box.workspace / "gate.py", word)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as host:
        wait_until(lambda: len([each for each in marked(word) if "gaterunner" not in each.info["cmdline"]]) == 3)
        helpers = psutil.Process(host.pid).children(recursive=True)
        os.killpg(host.pid, number)
        _, said = host.communicate()
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in helpers))
    assert (host.returncode, b"CANCELLED" in said) == ((-9, False) if number == signal.SIGKILL else (124, True))


def test_the_tree_dies_with_its_monitor_and_the_verdict_is_not_made_up(box, how):
    word = marker()
    box.write("gate.py", TREE)
    watcher = Watcher(lambda: watcher.pids and psutil.Process(watcher.pids.pop()).parent().kill())
    with box.session(**how) as session:
        result = session.run(Request("gate.py", [word, "120"]), observers=[watcher]).result
        assert (result.status, result.code) == ("error", "INTERNAL")
        wait_until(lambda: not marked(word))
        assert passed(session.run(Request("gate.py", [word, "0"])).result) == "started\n"


def test_cancelling_within_the_first_milliseconds_a_hundred_times(box, runner):
    word = marker()
    box.write("gate.sh", "sleep 120; :")
    with box.session(runner=runner) as session:
        for turn in range(100):
            with Cancel() as cancel:
                timer = threading.Timer(turn % 20 / 1000, cancel.set)
                timer.start()
                result = session.run(Request("gate.sh", [word]), cancel).result
                timer.join()
            assert (result.status, result.code) == ("stopped", "CANCELLED"), result
        assert not marked(word)


def test_orphans_are_reaped_while_the_gate_runs(box, runner):
    source = "pid=$(sh -c 'true & echo $!'); while kill -0 $pid 2>/dev/null; do sleep 0.01; done"
    passed(box.run(source, name="gate.sh", runner=runner, timeout_s=30))


def test_signals_start_out_at_their_defaults(box, how):
    printed = passed(box.run("grep -E 'Sig(Ign|Blk)' /proc/self/status", name="gate.sh", **how))
    assert [int(row.split()[1], 16) & 0x7FFFFFFF for row in printed.splitlines()] == [0, 0]


def test_a_workspace_deleted_mid_run(box, runner):
    box.write("gate.sh", "echo started; while [ -e gate.sh ]; do sleep 0.01; done; cat gate.sh")

    def delete(*_):
        if box.workspace.exists():
            (box.workspace / "gate.sh").unlink()
            box.workspace.rmdir()

    with box.session("workspace-write", runner) as session:
        result = session.run(Request("gate.sh", timeout_s=30), observers=[Watcher(delete)]).result
        assert (result.status, result.hints) == ("failed", ["the workspace was deleted while the gate ran"])
        assert "is gone" in session.run(Request("gate.sh")).result.message
