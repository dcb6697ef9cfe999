"""`run`, `Runner.run` and `Runner.arun`, as a guest in someone else's process."""

import asyncio
import gc
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import jsonschema
import psutil
import pytest
import trio

import gaterunner
from harness import marked, marker, passed, wait_until

SCHEMA = json.loads((files(gaterunner) / "data/result.schema.json").read_text())
ECHO = 'echo "$1"; exit "$1"'


def test_every_status_fits_the_published_schema(box):
    results = [
        box.run("open('new', 'w')", mode="scratch"),
        box.run("raise SystemExit(3)"),
        box.run("import time; time.sleep(30)", timeout_s=0.05),
        box.run("", [object(), "\udcff"]),
        box.run("", mode="workspace-write", runner="landlock", accept_gaps=[]),
    ]
    assert [result.status for result in results] == ["passed", "failed", "stopped", "refused", "error"]
    for result in results:
        document = json.loads(json.dumps(result.to_dict()))
        jsonschema.validate(document, SCHEMA)
        assert document.keys() == SCHEMA["properties"].keys()
        assert pickle.loads(pickle.dumps(result)) == result
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"status": "fine"}, SCHEMA)


@pytest.mark.parametrize(
    ("text", "status", "code"),
    [("mode = 3", "error", "BAD_POLICY"), ('network = "host"', "refused", "POLICY_UNTRUSTED")],
)
def test_a_policy_that_does_not_load(box, text, status, code):
    box.write("gaterunner.toml", text)
    with pytest.raises(gaterunner.PolicyError) as raised:
        gaterunner.Runner(box.workspace)
    assert raised.value.code == code
    result = box.run("pass")
    assert (result.status, result.code, result.message) == (status, code, str(raised.value))


def test_a_caller_can_narrow_the_mode_and_not_widen_it(box):
    box.write("gate.sh", "echo > new")
    with box.runner("scratch") as gates:
        assert gates.run("gate.sh").status == "passed"
        assert gates.run("gate.sh", mode="read-only").status == "failed"
        assert gates.run("gate.sh", mode="workspace-write").code == "MODE_NOT_ALLOWED"
    assert not (box.workspace / "new").exists()


def test_many_threads_each_get_their_own_answer(box, runner):
    box.write("gate.sh", ECHO)
    with box.runner(runner=runner) as gates, ThreadPoolExecutor(12) as pool:
        results = list(pool.map(lambda n: gates.run("gate.sh", [str(n)]), range(48)))
    assert [(result.exit_code, result.stdout.text) for result in results] == [(n, f"{n}\n") for n in range(48)]


def test_a_call_from_a_thread_that_ends_first(box, runner):
    box.write("gate.sh", 'sleep "$1"; echo done')
    with box.runner(runner=runner) as gates:
        thread = threading.Thread(target=gates.run, args=("gate.sh", ["0"]))  # it starts the launcher and a standby
        thread.start()
        thread.join()
        assert passed(gates.run("gate.sh", ["0.2"])) == "done\n"


def test_twenty_processes_in_one_workspace(box, runner):
    box.write("gate.sh", 'echo > "made-$1"; echo "$1"')
    flags = ["--json", "--runner", runner, "--mode", "workspace-write"]
    flags += ["--accept-gap", "protected-paths", "--accept-gap", "hidden-paths"]
    commands = [box.command("run", *flags, box.workspace / "gate.sh", n) for n in range(20)]
    hosts = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    results = [json.loads(host.communicate()[0]) for host in hosts]
    assert [(r["status"], r["stdout"]["text"], r["hints"]) for r in results] == [
        ("passed", f"{n}\n", []) for n in range(20)
    ]
    assert len(list(box.workspace.iterdir())) == 21


def test_the_hosts_signals_and_children_are_left_alone(box, runner):
    def settings():
        return [signal.getsignal(number) for number in range(1, 32)], signal.pthread_sigmask(signal.SIG_BLOCK, [])

    before = settings()
    with subprocess.Popen(["sh", "-c", "exit 7"]) as own:
        passed(box.run("pass", runner=runner))
        assert own.wait() == 7
    assert settings() == before


def test_an_unusual_host_program(box, runner):
    box.write("gate.sh", ECHO)
    program = f"""
import os, signal, socket, gaterunner
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
socket.setdefaulttimeout(0)
os.close(0)
with gaterunner.Runner(".", runner={runner!r}) as gates:
    print(gates.run("gate.sh", ["3"]).exit_code, flush=True)
    done, tell = os.pipe()
    if not os.fork():
        print(gates.run("gate.sh", ["4"]).exit_code, flush=True)
        gates.close()
        os.write(tell, b"x")
        os._exit(0)
    os.read(done, 1)
    print(gates.run("gate.sh", ["5"]).exit_code)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=box.workspace, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("3\n4\n5\n", "")


async def until_running(word, sleep):
    while not marked(word):
        await sleep(0.01)


def test_arun_under_trio(box, runner):
    box.write("gate.sh", 'sleep "$1"; echo done')
    word = marker()

    async def main(gates):
        assert passed(await gates.arun("gate.sh", ["0"])) == "done\n"
        async with trio.open_nursery() as nursery:
            nursery.start_soon(gates.arun, "gate.sh", ["120", word])
            await until_running(word, trio.sleep)
            nursery.cancel_scope.cancel()
        assert not marked(word)

    with box.runner(runner=runner) as gates:
        trio.run(main, gates)


def test_arun_under_asyncio(box, runner):
    box.write("gate.sh", 'sleep "$1"; echo done')
    word = marker()

    async def main(gates):
        assert passed(await gates.arun("gate.sh", ["0"])) == "done\n"
        task = asyncio.create_task(gates.arun("gate.sh", ["120", word]))
        await until_running(word, asyncio.sleep)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not marked(word)

    with box.runner(runner=runner) as gates:
        asyncio.run(main(gates))


def test_closing_cancels_the_calls_under_way(box, runner):
    box.write("gate.sh", "sleep 120; :")
    word = marker()
    with ThreadPoolExecutor() as pool:
        with box.runner(runner=runner) as gates:
            call = pool.submit(gates.run, "gate.sh", [word])
            wait_until(lambda: marked(word))
        assert not marked(word)
        assert call.result().code == "CANCELLED"
    with pytest.raises(ValueError, match="closed"):
        gates.run("gate.sh")


def test_a_forgotten_runner_leaves_nothing(box, runner):
    box.write("gate.sh")
    before = psutil.Process().children()
    passed(box.runner(runner=runner).run("gate.sh"))
    gc.collect()
    assert psutil.Process().children() == before


def test_running_a_gate_imports_nothing_slow(box):
    box.write("gate.sh")
    assert box.cli("run", "gate.sh").returncode == 0  # fills the caches
    done = box.cli("run", "gate.sh", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "gaterunner.session.core" in imported
    slow = {"trio", "psutil", "pyseccomp", "rich", "mcp", "argparse", "dataclasses", "subprocess", "tomllib", "typing"}
    assert not imported & slow
