import os
import random
import signal
import sys
import time

import psutil
import pytest

from gaterunner.onboard import install_checks
from gaterunner.policy.load import open_policy
from harness import REPOSITORY, marked, marker, wait_until


@pytest.mark.parametrize("ending", ["end of input", "closed output", signal.SIGTERM, signal.SIGINT])
def test_the_server_exits_and_leaves_nothing(box, serve, ledger, ending):
    host, word = serve("-j", "3"), marker()
    if ending == "end of input":  # with more answers unread than a pipe holds
        for _ in range(4):
            host.start("run_gate", script="count.sh")
        wait_until(lambda: len(list(box.state.glob("spills/*/stderr"))) == 4)
    for _ in range(4):
        host.start("run_gate", script="hang.sh", argv=[word, "stubborn"])
    wait_until(lambda: len(marked(word + "-child")) >= 3)
    family = host.process.children(recursive=True)
    if ending == "closed output":
        host.server.stdout.close()
        host.ask("ping", {})
    elif isinstance(ending, str):
        host.server.stdin.close()
    else:
        host.server.send_signal(ending)
    assert host.server.wait(30) == (0 if isinstance(ending, str) else 128 + ending)
    assert not [process for process in family if process.is_running()]
    assert list(ledger().values()).count(("stopped", "CANCELLED")) == 4
    assert "Error" not in host.log


def test_calls_queue_past_the_limit_and_waiting_is_not_timed(box, serve):
    host = serve("-j", "2")
    first, second = (host.start("run_gate", script="wait.sh", argv=[marker()]) for _ in range(2))
    # Its progress comes after a second, by when its time-out would have passed.
    third, message = host.progress("run_gate", script="echo.sh", argv=["late"], timeout_s=0.9)
    assert message.startswith("waiting")
    assert not host.call("list_gates")["isError"]
    host.cancel(first)
    assert host.wait(third)["text"].startswith("passed")
    assert host.run(script="echo.sh")["status"] == "passed"
    assert first not in host.answers and second not in host.answers


def test_fifty_calls_at_once_with_some_cancelled(box, serve, runner, ledger):
    box.policy('mode = "scratch"')
    host, word, chance = serve("--runner", runner), marker(), random.Random(runner)

    def holdings():
        """Descriptors, processes and temporary folders, or None while a standby sandbox is being built."""
        try:
            for _ in range(3):
                family = host.process.children(recursive=True)
                if any(child.status() != psutil.STATUS_SLEEPING for child in family):
                    return None
        except psutil.NoSuchProcess:
            return None
        return host.process.num_fds(), len(family), len(os.listdir(box.root / "tmp"))

    def fill_standbys():
        """A session keeps two: the same two before and after.

        Scratch mode in a copy gets none. Both are then for read-only mode, once calls have come after pauses.
        """
        for mode in ("scratch", "read-only", "read-only"):
            time.sleep(0.05)
            assert host.run(script="echo.sh", mode=mode)["status"] == "passed"

    fill_standbys()
    before = wait_until(holdings)
    kinds = [chance.choice(["echo", "echo", "raced", "hang"]) for _ in range(50)]
    calls = {}
    for index, kind in enumerate(kinds):
        script, argv = ("hang.sh", [word]) if kind == "hang" else ("echo.sh", [f"call {index}", str(index % 3)])
        calls[host.start("run_gate", script=script, argv=argv)] = index, kind
    wait_until(lambda: marked(word + "-child"))
    doomed = [number for number, (_, kind) in calls.items() if kind != "echo"]
    for number in chance.sample(doomed, len(doomed)):
        host.cancel(number)
        host.wait(host.ask("ping", {}))
    for number in calls.keys() - doomed:
        host.wait(number)
    wait_until(lambda: len(ledger()) == 53)
    for number, (index, kind) in calls.items():
        if number in host.answers:
            result = host.wait(number)["structuredContent"]
            assert kind != "hang"
            assert (result["stdout"]["text"], result["exit_code"]) == (f"call {index}\n", index % 3)
    assert not marked(word) and not marked(word + "-child")
    fill_standbys()
    wait_until(lambda: holdings() == before)
    family = host.process.children(recursive=True)
    host.close()
    assert not [process for process in family if process.is_running()]
    assert not os.listdir(box.root / "tmp")


def test_a_server_that_cannot_start_says_why(box):
    assert "at least 1" in box.cli("serve", "-j", "0").stderr
    assert "must be open" in box.cli("serve", prefix=["sh", "-c", 'exec "$@" <&-', "sh"]).stderr
    box.policy("mdoe = 1")
    done = box.cli("serve")
    assert (done.returncode, done.stdout) == (125, "")
    assert "BAD_POLICY" in done.stderr and "mdoe" in done.stderr


def test_an_install_inside_the_workspace_is_warned_of(box, monkeypatch):
    policy = open_policy(str(box.workspace))
    assert install_checks.warnings(policy) == []
    [warning] = install_checks.warnings(policy._replace(workspace=str(REPOSITORY)))
    assert "installed inside the workspace" in warning
    (box.workspace / ".venv").symlink_to(box.outside)
    monkeypatch.setattr(sys, "prefix", str(box.workspace / ".venv"))
    assert len(install_checks.warnings(policy)) == 1
