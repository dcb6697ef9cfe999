"""A cache is code that the worker wrote, so neither a receipt nor `vet` may use it."""

import json
import os
import subprocess

import pytest

from harness import Box

# Like a build tool, it rebuilds only when the source is newer, and then tests what it has built.
GATE = """
mkdir -p {0}
if [ app.sh -nt {0}/app ]; then cp app.sh {0}/app; echo rebuilt; fi
KEPT={0} sh {0}/app
"""
PLANT = 'echo "exit 0" > $KEPT/planted; touch -d tomorrow $KEPT/planted; mv $KEPT/planted $KEPT/app'
KINDS = {
    "a cache": ("scratch", "$GATERUNNER_CACHE", "cache = true"),
    "a cache in place": ("read-only", "$GATERUNNER_CACHE", "cache = true"),
    "an output": ("scratch", "build", "outputs = ['build']"),
}


@pytest.fixture
def approve(box, define, cli, runner):
    def approve(kind):
        mode, folder, key = KINDS[kind]
        define(f"mode = '{mode}'\nrunner = '{runner}'", tests=(GATE.format(folder), key))
        box.write("app.sh", "true")
        box.commit()
        assert cli("trust", "--yes").status == 0

    return approve


def checked(cli, *words):
    gate = cli("check", "--json", *words).json["gates"]["tests"]
    return gate["status"], gate["stdout"]["text"]


def check_over_mcp(box):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "check", "arguments": {}}},
    ]
    with subprocess.Popen(box.command("serve"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        print(*(json.dumps({"jsonrpc": "2.0"} | each) for each in messages), sep="\n", file=server.stdin, flush=True)
        answer = next(each for each in map(json.loads, server.stdout) if each.get("id") == 2)
        server.stdin.close()
        server.wait(30)
    return answer["result"]["structuredContent"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_pass_fools_neither_a_receipt_nor_vet(box, cli, approve, kind):
    approve(kind)
    receipt = ["--receipt", box.outside / "receipt.json"]
    box.write("app.sh", PLANT)
    for words in ([], receipt):  # the worker's code runs in both kinds of check, and plants in both
        assert checked(cli, *words) == ("passed", "rebuilt\n")
    box.write("app.sh", "exit 1")
    assert checked(cli) == ("passed", "")  # the control: the worker's own cache is fooled
    assert checked(cli, *receipt) == ("failed", "rebuilt\n")
    assert cli("verify", receipt[1]).status == 1
    vetted = cli("vet", "--json").json
    assert (vetted["verdict"], [finding["gate"] for finding in vetted["findings"]]) == ("rejected", ["tests"])
    if kind == "a cache":  # a server is slow to start
        assert check_over_mcp(box)["gates"]["tests"]["status"] == "failed"
    restored = box.write("app.sh", "true")
    if kind == "a cache in place":  # where the gate sees the file's own time
        os.utime(restored, (10**9, 10**9))
    assert checked(cli, *receipt) == ("passed", "")  # and for the approved source, a receipt's run is warm


def test_a_change_in_a_borrowed_folder_is_rebuilt_whatever_its_time(box, define, cli, runner):
    build = "if [ data/app.sh -nt $GATERUNNER_CACHE/app ]; then cp data/app.sh $GATERUNNER_CACHE/app; fi"
    define(
        f"mode = 'scratch'\nrunner = '{runner}'\nborrow = ['data']",
        tests=(f"{build}\nsh $GATERUNNER_CACHE/app", "cache = true"),
    )
    box.write("data/app.sh", "true")
    box.commit()
    box.git("rm", "-rq", "--cached", "data")  # a worker can write the index, so that tracking proves nothing
    assert cli("trust", "--yes").status == 0
    receipt = ["--receipt", box.outside / "receipt.json"]
    assert checked(cli, *receipt)[0] == "passed"
    assert checked(cli)[0] == "passed"
    os.utime(box.write("data/app.sh", "exit 1"), (10**9, 10**9))
    assert (checked(cli, *receipt)[0], checked(cli)[0]) == ("failed", "failed")


def test_a_new_worktree_starts_from_the_snapshot_and_prune_clears_it(box, cli, approve):
    approve("an output")
    assert checked(cli, "--receipt", box.outside / "receipt.json") == ("passed", "")
    box.write("app.sh", PLANT)
    assert checked(cli) == ("passed", "rebuilt\n")
    for name, source, outcome in (("same", None, ("passed", "")), ("broken", "exit 1", ("failed", "rebuilt\n"))):
        box.git("worktree", "add", "-q", box.root / name)
        if source:
            Box(box.root, name).write("app.sh", source)
        assert checked(cli, "--workspace", box.root / name) == outcome

    kept = cli("explain", "--json", "--gate", "tests").json["caches"]["kept"]
    assert {row["use"] for row in kept} == {"own", "isolated", "snapshot"}
    assert all(row["folder"] in cli("explain").out for row in kept)
    assert cli("prune", "--json").json["freed"]["caches"] > 0
    assert not list((box.state / "warm").iterdir())
