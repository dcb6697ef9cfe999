"""A sandbox prepared ahead is never stale, and no run sees anything of an earlier one."""

import os
import select
import shutil
import subprocess
import sys

import psutil
import pytest

from harness import CONFINED_MODES, passed, wait_until

READ = 'for name; do cat "$name" 2>/dev/null || echo no; done'


def settle(gates):
    """Wait until the standby is built, so that what the test does next comes after that."""
    for handle in gates._follower.session.kernel.pool._standbys:
        wait_until(lambda handle=handle: select.select([handle.channel], [], [], 0)[0])


@pytest.fixture
def gates(box, runner, request):
    box.write("read.sh", READ)
    box.write(box.outside / "shown/file", "1\n")
    box.policy(f'hide = ["secret*"]\nread = ["{box.outside}/shown"]')
    with box.runner(getattr(request, "param", "read-only"), runner) as gates:
        passed(gates.run("read.sh"))
        settle(gates)
        yield gates


def read(gates, *names):
    printed = passed(gates.run("read.sh", list(map(str, names)))).split()
    settle(gates)
    return printed


def test_a_standby_is_used(gates):
    (handle,) = gates._follower.session.kernel.pool._standbys
    read(gates)
    assert handle.facts


def test_after_a_late_standby_there_are_two_and_neither_outlives_a_change(box, gates):
    pool = gates._follower.session.kernel.pool
    late = pool._standbys.pop()
    late.was_late = True
    pool.replenish(late)
    late.close()
    settle(gates)
    assert len(pool._standbys) == 2
    shown = box.outside / "shown"
    shown.rename(box.outside / "old")
    box.write(shown / "file", "2\n")
    assert [read(gates, shown / "file") for _ in range(2)] == [["2"], ["2"]]


@pytest.mark.parametrize("gates", ["read-only", "scratch"], indirect=True)
def test_a_hidden_path_that_appears_or_is_replaced(box, gates):
    names = (".env", "secret", "plain")
    for turn in range(3):
        for name in names:
            (box.workspace / name).unlink(missing_ok=True)
            box.write(name, f"{turn}\n")
        assert read(gates, *names) == ["no", "no", str(turn)]
    os.rename(box.workspace / "plain", box.workspace / ".env")
    os.rename(box.workspace / "secret", box.workspace / "plain")
    assert read(gates, ".env", "plain") == ["no", "2"]


def test_a_protected_path_that_appears_or_is_replaced(box):
    box.write("gate.sh", "echo gate >> .envrc; echo gate >> .claude/settings")
    box.write("idle.sh")
    with box.runner("workspace-write", "bwrap") as gates:
        passed(gates.run("idle.sh"))
        for _ in range(3):
            settle(gates)
            shutil.rmtree(box.workspace / ".claude", ignore_errors=True)
            (box.workspace / ".envrc").unlink(missing_ok=True)
            files = [box.write(".envrc"), box.write(".claude/settings")]
            assert gates.run("gate.sh").status == "failed"
            assert [file.read_text() for file in files] == ["", ""]


@pytest.mark.parametrize("gates", CONFINED_MODES, indirect=True)
def test_a_workspace_or_a_grant_that_is_replaced(box, gates):
    box.workspace.rename(box.root / "old-workspace")
    box.write("read.sh", READ)
    box.write("new", "new\n")
    assert read(gates, "new") == ["new"]
    (box.outside / "shown").rename(box.outside / "private")
    shown = box.write(box.outside / "shown/file", "2\n")
    assert read(gates, shown, box.outside / "private/file") == ["2", "no"]


@pytest.mark.parametrize("gates", ["scratch"], indirect=True)
def test_no_run_sees_an_earlier_one(box, gates):
    script = "for folder in $PLACES; do cat $folder/$1; done; for folder in $PLACES; do echo x > $folder/$1; done; :"
    box.write("gate.sh", f"PLACES=$(echo . $HOME $TMPDIR /tmp /dev/shm); {script}")
    assert [gates.run("gate.sh", [box.root.name + "-left"]).stdout.text for _ in range(3)] == [""] * 3


def test_a_killed_standby_or_launcher_is_replaced(gates):
    for depth in (1, 0):
        victims = psutil.Process(gates._follower.session.kernel.pool._server.pid)
        for victim in victims.children() if depth else [victims]:
            victim.kill()
            wait_until(lambda victim=victim: not victim.is_running() or victim.status() == "zombie")
        assert read(gates, "absent") == ["no"]


def test_an_idle_runner_never_wakes(gates):
    def switches():
        helpers = psutil.Process(gates._follower.session.kernel.pool._server.pid)
        return {each.pid: each.num_ctx_switches() for each in [helpers, *helpers.children(recursive=True)]}

    def is_still():
        try:
            before = switches()
            subprocess.run(["sleep", "0.4"])
            return before == switches()
        except psutil.NoSuchProcess:
            return False  # the last run's sandbox is still being taken down

    wait_until(is_still, 10)


@pytest.mark.parametrize("mode", ["read-only", "scratch"])
def test_a_killed_host_program_leaves_nothing(box, runner, mode):
    box.write("gate.sh")
    program = (
        f"import gaterunner, os; gates = gaterunner.Runner('.', mode={mode!r}, runner={runner!r})\n"
        "gates.run('gate.sh')\n"
        "if not os.fork(): os._exit(len(os.read(0, 1)))\n"  # a fork that holds every descriptor
        "print(gates._follower.session.kernel.pool._server.pid, flush=True); input()"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=box.workspace, stdin=pipe, stdout=pipe, stderr=pipe
    ) as host:
        server = psutil.Process(int(host.stdout.readline()))
        host.kill()
        wait_until(lambda: not server.is_running() or server.status() == "zombie")
        assert not list((box.root / "tmp").iterdir())
