"""Nothing is lost and nothing is left: spills, runs' folders, `prune`, and forks of the host program."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from gaterunner.policy.model import Request
from gaterunner.session.output import pruning
from harness import Watcher, passed, wait_until


def plant_spill(box, name, size):
    os.truncate(box.write(box.state / "spills" / name / "stdout"), size)


def test_a_running_gates_spill_is_never_pruned(box, cli):
    box.write("gate.sh", "seq 20000; until [ -e pruned ]; do sleep 0.01; done")

    def prune_twice():
        [spill] = box.state.glob("spills/*/stdout")
        os.utime(spill, (time.time() - pruning.KEEP_S - 60,) * 2)
        pruning.prune(str(box.state), "another run")
        cli("prune")
        box.write("pruned")

    with box.session() as session:
        result = session.run(Request("gate.sh", timeout_s=30), observers=[Watcher(prune_twice)]).result
    assert result.hints == [] and Path(result.stdout.spill).read_text().endswith("\n20000\n")


def test_a_burst_of_spills_keeps_to_the_total(box):
    for number in range(6):
        plant_spill(box, f"fresh-{number}", pruning.KEEP_BYTES // 4)
    result = box.run("seq 20000", name="gate.sh")
    sizes = [file.stat().st_size for file in box.state.glob("spills/*/*")]
    assert len(sizes) == 4 and sum(sizes) <= pruning.KEEP_BYTES and Path(result.stdout.spill).exists()


def test_changes_fit_the_output_cap(box):
    source = "import os\nos.makedirs(d := '/'.join(['w' * 250] * 4))\nfor n in range(100): open(f'{d}/{n}', 'w')"
    result = box.run(source + "\nopen('z', 'w')", mode="scratch")
    assert len(json.dumps(result.to_dict()["changes"])) <= 16384
    assert len(result.changes) + result.changes_omitted == 101 and result.changes[-1].path == "z"


@pytest.fixture
def running(box):
    """A gaterunner whose gate has written to its own folder, and waits."""
    box.write("slow.sh", "head -c 1M /dev/zero > $TMPDIR/file; echo up; sleep 60")
    box.write("quick.sh", "true")
    command = box.command("run", "--runner", "landlock", box.workspace / "slow.sh")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as host:
        wait_until(lambda: list(box.state.glob("spills/*/stdout")))
        yield psutil.Process(host.pid)
        host.terminate()


def kill_all_at_once(host):
    everyone = [host, *host.children(recursive=True)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in everyone:
            process.send_signal(number)
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in everyone))


def test_a_later_run_removes_a_killed_runs_folder_and_no_other(box, running):
    [folder] = (box.root / "tmp").iterdir()
    stranger = box.write(box.root / "tmp" / (folder.name + "x") / "file").parent
    stranger.chmod(0o700)
    assert box.cli("run", "--runner", "landlock", "quick.sh").returncode == 0 and folder.exists()
    kill_all_at_once(running)
    assert folder.exists()
    assert box.cli("run", "--runner", "landlock", "quick.sh").returncode == 0
    assert list((box.root / "tmp").iterdir()) == [stranger]
    stranger.rename(box.outside / "stranger")


def test_prune_frees_what_is_not_needed_and_says_how_much(box, cli, running):
    kill_all_at_once(running)
    box.run("seq 20000; echo mine > .envrc", name="gate.sh", mode="workspace-write", runner="bwrap")
    runs = cli("log", "--json").json
    said = cli("prune", "--json").json
    assert said["freed"]["spills"] > 100_000 and said["freed"]["run_folders"] >= 1 << 20
    assert said["freed_bytes"] == sum(said["freed"].values()) and said["quarantine_bytes"] > 0
    assert not [*box.state.glob("spills/*"), *(box.root / "tmp").iterdir()]
    assert "--quarantine" in cli("prune").out and list(box.state.glob("quarantine/*/.envrc"))
    assert cli("prune", "--quarantine", "--json").json["freed"]["quarantine"] == said["quarantine_bytes"]
    assert not list(box.state.glob("quarantine/*"))
    assert cli("log", "--json").json == runs and cli("verify").status == 0


def test_prune_with_no_state_folder_makes_none(box, cli):
    assert (cli("prune").status, box.state.exists()) == (0, False)


FORKING_HOST = """
import os, signal, sys, threading, time, gaterunner
runner, results = gaterunner.Runner("."), []
thread = threading.Thread(target=lambda: results.append(runner.run("wait.sh", timeout_s=60)))
thread.start()
while not os.path.isdir(os.environ["XDG_STATE_HOME"] + "/gaterunner/spills"):
    time.sleep(0.01)
if not (child := os.fork()):
    signal.alarm(20)
    status = runner.run("quick.sh").status if sys.argv[1] == "run" else "passed"
    runner.close()
    os._exit(status != "passed")
print(os.waitpid(child, 0)[1])
open("go", "w")
thread.join()
print(results[0].status, runner.run("quick.sh").status)
runner.close()
"""


@pytest.mark.parametrize("child_does", ["nothing", "run"])
def test_closing_a_runner_in_a_fork_neither_hangs_nor_harms_the_parent(box, cli, child_does):
    box.write("wait.sh", "echo up; until [ -e go ]; do sleep 0.01; done")
    box.write("quick.sh", "true")
    done = subprocess.run([sys.executable, "-c", FORKING_HOST, child_does], capture_output=True, text=True)
    assert done.stdout == "0\npassed passed\n", done.stderr
    statuses = [run["status"] for run in cli("log", "--json").json["runs"]]
    assert statuses == ["passed"] * (3 if child_does == "run" else 2) and cli("verify").status == 0
    passed(box.run("true", name="quick.sh"))
