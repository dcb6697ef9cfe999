"""The sweep of protected paths, when things go wrong around it."""

import json
import os
import signal
import subprocess

import pytest

from gaterunner.kernel import Observer
from gaterunner.kernel.supervise import quarantine
from gaterunner.policy.model import Request
from harness import passed, wait_until

WRITE = {"mode": "workspace-write", "runner": "bwrap"}
PLANT = "echo planted > .envrc"
DEEP = """
    import os, sys
    open(".envrc", "w")
    for _ in range(int(sys.argv[1])):
        os.mkdir(sys.argv[2])
        os.chdir(sys.argv[2])
    open("conftest.py", "w")
"""
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
SERVE_A_CALL = [
    {"id": 1, "method": "initialize", "params": HELLO},
    {"method": "notifications/initialized"},
    {"id": 2, "method": "tools/call", "params": {"name": "run_gate", "arguments": {"gate": "plant"}}},
]


def put_back(result):
    subprocess.run(result.message.rpartition("put it back with: ")[2], shell=True, check=True)


def test_a_path_that_the_operator_saves_meanwhile_can_be_put_back(box):
    box.policy('protect = ["notes/*.md"]')
    box.write("gate.sh", "echo started; until [ -e .envrc ]; do sleep 0.01; done")
    names = ["notes/it's $(mine) é.md", f"notes/{'n' * 252}.md", ".envrc"]

    class Operator(Observer):
        def on_output(self, stream, data):
            for name in names:
                box.write(name, "mine")

    with box.session(**WRITE) as session:
        result = session.run(Request("gate.sh", timeout_s=30), observers=[Operator()]).result
    assert result.code == "PROTECTED_PATH" and "the gate created" not in result.message
    assert not any((box.workspace / name).exists() for name in names)
    put_back(result)
    assert [(box.workspace / name).read_text() for name in names] == ["mine"] * 3


def test_a_judge_planted_deep_down_is_moved(box):
    box.policy('judges = ["**/conftest.py"]')
    result = box.run(DEEP, ["1100", "a"], **WRITE)
    assert result.code == "PROTECTED_PATH" and "incomplete" not in result.message
    assert not any(os.path.lexists(box.workspace / name) for name in (".envrc", "a/" * 1100 + "conftest.py"))


def test_a_tree_too_deep_to_search_makes_the_sweep_incomplete(box):
    box.policy('judges = ["**/conftest.py"]')
    result = box.run(DEEP, ["25", "a" * 200], **WRITE)
    assert (result.status, result.code) == ("stopped", "PROTECTED_PATH")
    assert "incomplete" in result.message and ".envrc (moved to" in result.message
    assert not (box.workspace / ".envrc").exists()


def test_an_error_in_the_search_spares_no_named_path_and_passes_no_gate(box, monkeypatch):
    box.policy('judges = ["**/conftest.py"]')
    monkeypatch.setattr(quarantine, "protected_names", lambda *_: 1 / 0)
    assert "incomplete" in box.run(PLANT, name="gate.sh", **WRITE).message
    assert not (box.workspace / ".envrc").exists()
    assert box.run("true", name="gate.sh", **WRITE).status == "stopped"


def test_a_path_that_cannot_be_moved_is_named_and_the_others_go(box, monkeypatch):
    rename = os.rename
    monkeypatch.setattr(os, "rename", lambda old, *rest, **at: rename("" if old == ".envrc" else old, *rest, **at))
    result = box.run(f"{PLANT}; echo > .mcp.json", name="gate.sh", **WRITE)
    assert (
        "incomplete" in result.message
        and "could NOT be moved, so remove it unless it is yours: .envrc" in result.message
    )
    assert not (box.workspace / ".mcp.json").exists()


def test_with_no_quarantine_a_path_is_still_made_harmless(box):
    box.write(box.state / "quarantine", "a file in its way")
    result = box.run(PLANT, name="gate.sh", **WRITE)
    assert not (box.workspace / ".envrc").exists()
    put_back(result)
    assert (box.workspace / ".envrc").read_text() == "planted\n"


def test_an_interrupt_during_the_sweep_waits_for_it(box, monkeypatch):
    def interrupt(*_):
        monkeypatch.setattr(quarantine, "move_aside", move_aside)
        raise KeyboardInterrupt

    move_aside = quarantine.move_aside
    monkeypatch.setattr(quarantine, "move_aside", interrupt)
    with pytest.raises(KeyboardInterrupt):
        box.run(PLANT, name="gate.sh", **WRITE)
    assert not (box.workspace / ".envrc").exists()
    assert "put it back with" in box.cli("log").stdout


def interrupted(box, command, number):
    """Send a signal once the gate has planted its file. Returns the exit status."""
    box.write("gate.sh", f"{PLANT}; sleep 60")
    box.policy('mode = "workspace-write"\nrunner = "bwrap"\ngates.plant.script = "gate.sh"')
    words = box.command(command, *(["--gate", "plant"] if command == "run" else []))
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as host:
        if command == "serve":
            host.stdin.write("".join(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in SERVE_A_CALL).encode())
            host.stdin.flush()
        wait_until((box.workspace / ".envrc").exists, 60)
        host.send_signal(number)
        host.wait(30)
        assert b"Traceback" not in host.stderr.read()
    return host.returncode


@pytest.mark.parametrize(
    ("command", "number"),
    [
        *(("run", number) for number in (signal.SIGQUIT, signal.SIGALRM, signal.SIGABRT, signal.SIGRTMIN + 3)),
        ("check", signal.SIGUSR1),
        ("baseline", signal.SIGXCPU),
        ("serve", signal.SIGUSR2),
    ],
)
def test_any_catchable_signal_leaves_time_for_the_sweep(box, command, number):
    assert interrupted(box, command, number) == (124 if command == "run" else 128 + number)
    assert not (box.workspace / ".envrc").exists()


def test_after_sigkill_the_next_run_names_what_appeared(box):
    assert interrupted(box, "run", signal.SIGKILL) == -signal.SIGKILL
    [hint] = box.run("true", name="next.sh").hints
    assert "killed before its sweep" in hint and ".envrc" in hint
    box.write(".mcp.json")  # the operator's, after a run that did sweep
    assert box.run("true", name="next.sh").hints == []


class Broken(Observer):
    def __init__(self, method):
        setattr(self, method, lambda *_: 1 / 0)


@pytest.mark.parametrize("method", ["while_building", "on_start", "on_output", "on_end"])
def test_an_observer_that_raises_changes_no_verdict_and_skips_no_sweep(box, method):
    box.write("gate.sh", 'echo said; eval "$1"')
    with box.session(**WRITE) as session:
        results = [
            session.run(Request("gate.sh", [line]), None, [Broken(method)]).result for line in (":", "exit 3", PLANT)
        ]
    assert [(each.status, each.exit_code) for each in results] == [("passed", 0), ("failed", 3), ("stopped", 0)]
    assert all("ZeroDivisionError" in each.hints[-1] and each.stdout.text == "said\n" for each in results)
    assert not (box.workspace / ".envrc").exists()
    assert [run["status"] for run in box.json("log")["runs"]] == ["stopped", "failed", "passed"]


def test_nor_does_a_hint_that_raises(box, monkeypatch):
    monkeypatch.setattr("gaterunner.diagnose.hints._about_the_failure", lambda *_, **__: 1 / 0)
    failed, planted = (box.run(source, name="gate.sh", **WRITE) for source in ("exit 3", PLANT))
    assert (failed.status, failed.exit_code, planted.code) == ("failed", 3, "PROTECTED_PATH")
    assert "ZeroDivisionError" in failed.hints[-1] and not (box.workspace / ".envrc").exists()
    passed(box.run("true", name="gate.sh", **WRITE))
