"""Many processes at once, and processes that are killed."""

import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import psutil

from harness import marked, marker, wait_until

# Refusals start nothing, so most of a writer's time goes to the ledger, and most kills land there.
WRITER = """
import os, sys, gaterunner
with gaterunner.Runner(sys.argv[1]) as runner:
    os.write(1, b"ready\\n")
    sys.stdin.readline()
    for script in (["missing.sh"] * 10 + ["gate.sh"]) * int(sys.argv[2]):
        result = runner.run(script)
        assert not [hint for hint in result.hints if "ledger" in hint], result.hints
        os.write(1, f"{result.run_id} {result.status}\\n".encode())
    sys.stdin.read()
"""


def kill(process):
    """SIGKILL, and wait for the helpers that it started to notice."""
    helpers = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()

    def is_alive(helper):
        with suppress(psutil.NoSuchProcess):
            return helper.is_running() and helper.status() != psutil.STATUS_ZOMBIE

    wait_until(lambda: not any(map(is_alive, helpers)))


def test_twenty_writers_some_killed_lose_no_finished_run(box, cli):
    box.write("gate.sh", "true")
    chance = random.Random(7)
    doomed = chance.sample(range(20), 8)
    settings = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    settings["env"] = os.environ | {"TMPDIR": str(box.outside)}
    with ExitStack() as stack:
        writers, said = [], []
        for number in range(20):
            command = [sys.executable, "-c", WRITER, box.workspace, "20" if number in doomed else "2"]
            writers.append(stack.enter_context(subprocess.Popen(command, **settings)))
        assert [writer.stdout.readline() for writer in writers] == [b"ready\n"] * 20
        for writer in writers:  # they race to create the ledger, too
            writer.stdin.write(b"go\n")
        for number in doomed:
            said += [writers[number].stdout.readline() for _ in range(chance.randrange(1, 15))]
            time.sleep(chance.random() / 100)
            kill(writers[number])
        for writer in writers:
            said += writer.communicate()[0].splitlines()
    assert [writer.returncode for writer in writers] == [-9 * (number in doomed) for number in range(20)]
    finished = dict(row.decode().split() for row in said)
    assert list(finished.values()).count("passed") >= 24 and len(finished) > 12 * 22
    runs = cli("log", "--json", "-n", "0").json["runs"]
    recorded = {run["run_id"]: run["status"] for run in runs}
    assert finished.items() <= recorded.items()
    assert len(recorded) == len(runs) <= len(finished) + len(doomed)
    assert cli("verify").status == 0


def test_a_run_that_never_finished_shows_as_such(box, cli):
    word = marker()
    box.write("hang.sh", """bash -c 'sleep 100; :' "$1-child" """)
    command = box.command("run", "hang.sh", word)
    with subprocess.Popen(command, cwd=box.workspace, env=os.environ | {"TMPDIR": str(box.outside)}) as process:
        try:
            wait_until(lambda: marked(word + "-child"))
        finally:
            kill(process)
    later = box.run("true", name="gate.sh")
    assert [run["status"] for run in cli("log", "--json").json["runs"]] == [later.status, "unfinished"]
    [run] = cli("log", "--json", "--status", "unfinished").json["runs"]
    assert (run["script"], run["argv"], run["duration_s"]) == ("hang.sh", [word], None)
    assert " unfinished " in cli("log").out and cli("verify").status == 0
