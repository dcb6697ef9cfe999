import base64
import contextlib
import json
import os
import pty
import shlex
import signal
import sqlite3
import subprocess

import pytest
import trio

from gaterunner.errors import Refusal
from gaterunner.gates.check import check
from harness import GATERUNNER, marked, marker, snapshot, wait_until


def finished(box):
    with contextlib.closing(sqlite3.connect(box.state / "ledger.sqlite")) as ledger:
        return ledger.execute("SELECT gate, tree FROM rows WHERE kind = 'end'").fetchall()


def events(box, **options):
    """The sets of gates that were running together, and the order of their starts."""
    running, together, order = set(), [], []

    def progress(name, event):
        running.add(name) if event is None else running.discard(name)
        order.extend([name] * (event is None))
        together.append(set(running))

    with box.session(standby=False) as session:
        assert trio.run(lambda: check(session, [], progress=progress, **options)).ok
    return together, order


def test_a_failed_need_skips_all_that_follow_and_nothing_else(cli, define):
    define(c=("true", 'needs = ["b"]'), b=("true", 'needs = ["a"]'), a="exit 3", d="true")
    done = cli("check", "--json")
    assert (done.status, done.json["ok"]) == (1, False)
    assert {name: gate["exit_code"] for name, gate in done.json["gates"].items()} == {"a": 3, "d": 0}
    assert done.json["skipped"] == {"b": "it needs a, which did not pass", "c": "it needs b, which did not pass"}


def test_a_named_gate_brings_its_needs(cli, define):
    define(b=("true", 'needs = ["a"]'), a="true", other="exit 1")
    done = cli("check", "b", "--json")
    assert (done.status, set(done.json["gates"]), done.json["skipped"]) == (0, {"a", "b"}, {})


def test_gates_really_run_at_once(box, cli):
    for name, other in ("ab", "ba"):
        box.write(f"{name}.sh", f"cd {box.outside}; touch {name}; until test -e {other}; do sleep 0.01; done")
    box.policy(f'write = ["{box.outside}"]\n[gates]\na.script = "a.sh"\nb.script = "b.sh"')
    assert cli("check", "-j", 2).status == 0


def test_jobs_bound_the_gates_and_needs_order_them(box, define):
    define(last=("true", 'needs = ["a", "c"]'), a="true", b="true", c="true")
    together, order = events(box, jobs=2)
    assert max(map(len, together)) == 2
    assert order[-1] == "last"
    assert not any("last" in group and group & {"a", "c"} for group in together)


@pytest.mark.parametrize(
    ("top", "writer"),
    [("", "workspace-write"), ("", "danger-full-access"), ('write = ["out"]', "read-only")],
)
def test_a_gate_that_writes_the_workspace_runs_alone(box, top, writer):
    box.write("out/g.sh", "true")
    modes = {"a": "scratch", "writer": writer, "b": "scratch", "c": "scratch"}
    box.policy(top + "".join(f'\n[gates.{n}]\nscript = "out/g.sh"\nmode = "{mode}"' for n, mode in modes.items()))
    together, _ = events(box, jobs=4)
    assert {"a", "b", "c"} in together
    assert [group for group in together if "writer" in group] == [{"writer"}]


@pytest.mark.parametrize(
    "words", [["nope"], ["-j", "0"], ["--shard", "0/2"], ["--shard", "x"], ["--shard", "2/2"], ["--junit", "gates"]]
)
def test_wrong_usage_and_an_empty_selection_exit_2(cli, define, words):
    define(a="true")
    done = cli("check", *words)
    assert (done.status, done.out) == (2, "")
    assert done.err


@pytest.mark.parametrize("command", ["check", "falsify", "baseline"])
def test_a_policy_without_gates_is_no_pass(cli, command):
    done = cli(command, "--json")
    assert (done.status, done.json["ok"]) == (2, False)
    assert "gaterunner init" in done.json["message"]


@pytest.mark.parametrize("names", ["a", [1], [["a"]], ["nope"]])
def test_a_callers_bad_names_are_refused(box, define, names):
    define(a="true")
    with box.session(standby=False) as session, pytest.raises(Refusal) as refusal:
        trio.run(check, session, names)
    assert refusal.value.code == "BAD_REQUEST"


@pytest.mark.parametrize("command", ["check", "falsify", "baseline"])
def test_what_could_not_run_exits_125(cli, define, command):
    define('interpreters = { ".sh" = "no-such-shell" }', a="true")
    done = cli(command)
    assert done.status == 125
    assert "INTERPRETER_NOT_FOUND" in done.out


def test_a_time_out_is_a_finding(cli, define):
    define(a=("sleep 60", "timeout_s = 0.1"))
    done = cli("check", "--json")
    assert (done.status, done.json["gates"]["a"]["code"]) == (1, "TOOL_TIMEOUT")


def test_the_repeat_command_repeats_the_failure(box):
    box.write("g.sh", "touch made || exit 7")
    policy = box.write(box.outside / "it's $(odd).toml", 'mode = "scratch"\ngates.a.script = "g.sh"')
    command = box.json("check", "--policy", policy, "--mode", "read-only", cwd=box.outside)["repeat"]["a"]
    shell = f'gaterunner() {{ {shlex.join(GATERUNNER)} "$@"; }}; {command}'
    assert subprocess.run(["bash", "-c", shell], cwd=box.outside, capture_output=True).returncode == 7


def test_extra_arguments_must_be_allowed(box, define):
    define("roots = []", a=('echo "$@"', "argv = ['-q']\nallow_args = ['t/\\w+']"))
    with box.runner() as runner:
        assert runner.run(gate="a", argv=["t/one"]).stdout.text == "-q t/one\n"
        assert runner.run(gate="a", argv=["t/one --help"]).code == "ARGV_NOT_ALLOWED"
        assert runner.run("gates/a.sh").code == "OUTSIDE_ROOTS"


@pytest.mark.parametrize(
    ("command", "number"), [("check", signal.SIGINT), ("check", signal.SIGTERM), ("falsify", signal.SIGTERM)]
)
def test_a_signal_kills_and_reaps_the_gates(box, define, command, number):
    word = marker()
    gate = ("sleep 100; true", f'argv = ["{word}"]')
    define(a=gate, b=gate)
    with subprocess.Popen(box.command(command, "-j", 2), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            wait_until(lambda: len({each.cmdline()[1] for each in marked(word)}) == 2)
        finally:
            process.send_signal(number)
        out, err = process.communicate()
    assert (process.returncode, out, marked(word)) == (128 + number, b"", [])
    assert b"Traceback" not in err


def test_a_terminal_shows_progress_and_takes_no_markup_from_a_name(box, define):
    define(a=("test ! -e x", 'faults = [{ name = "[/bold][red]\\u001b]0;t\\u0007", write = { x = "" } }]'))
    ours, theirs = pty.openpty()
    settings = {"stdout": subprocess.DEVNULL, "stderr": theirs, "env": os.environ | {"TERM": "xterm", "COLUMNS": "99"}}
    shown = b""
    with subprocess.Popen(box.command("falsify"), **settings) as process, open(ours, "rb", 0) as terminal:
        os.close(theirs)
        try:
            while block := terminal.read(4096):
                shown += block
        except OSError:
            pass  # a pty's way of saying that its other end has closed
    assert process.returncode == 0
    assert b"a with '[/bold][red]\\x1b]0;t\\x07': failed" in shown
    assert b"\x1b]0" not in shown


def test_a_receipt_covers_the_check_and_not_its_reports(box, cli, define):
    define(a="true")
    done = cli("check", "--receipt", "out/receipt.json", "--junit", "junit.xml", "--json")
    assert (done.status, done.json["receipt"]) == (0, str(box.workspace / "out/receipt.json"))
    envelope = json.loads((box.workspace / "out/receipt.json").read_text())
    said = json.loads(base64.b64decode(envelope["payload"]))
    assert said["predicate"]["left_out"] == ["junit.xml", "out/receipt.json"]
    assert said["predicate"]["gates"]["a"]["run_id"] == done.json["gates"]["a"]["run_id"]
    assert finished(box) == [("a", said["subject"][0]["digest"]["sha256"])]


def test_no_receipt_is_a_finding_and_leaves_no_stale_one(box, cli, define):
    define(a="true")
    stale = box.write("receipt.json", "{}")
    done = cli("check", "--receipt", stale, "--mode", "danger-full-access", "--json")
    assert (done.status, done.json["ok"], done.json["receipt"], stale.exists()) == (1, False, None, False)
    assert "no receipt" in done.err
    assert "danger-full-access" in done.json["no_receipt"]
    box.write("receipt.json", "{}")
    box.write("gaterunner.toml", "broken")
    assert (cli("check", "--receipt", stale).status, stale.exists()) == (125, False)


def test_the_ledger_gets_the_tree_from_check_and_nothing_from_falsify(box, cli, define):
    define(a=("test ! -e x", 'faults = [{ name = "x", write = { x = "" } }]'))
    assert (cli("check").status, cli("falsify").status) == (0, 0)
    assert [(gate, len(tree)) for gate, tree in finished(box)] == [("a", 64)]


def test_a_passed_gates_hint_is_in_every_report(box, cli, define):
    define(a="true", b="true")
    box.write(box.state / "ledger.sqlite", "no database" * 20)
    reports = box.outside / "junit.xml", box.outside / "report.md"
    done = cli("check", "--junit", reports[0], "--markdown", reports[1])
    assert (done.status, done.out.count("a, b passed, but: the ledger could not be written")) == (0, 1)
    assert all("the ledger could not be written" in report.read_text() for report in reports)
    assert "move ledger.sqlite" in cli("doctor").out and "move ledger.sqlite" in cli("verify").out


@pytest.mark.parametrize("words", [["gaterunner.toml"], ["gates/a.sh"], ["kept"], ["out", "--receipt", "./out"]])
def test_a_report_never_replaces_a_judge_the_policy_or_another_report(box, cli, define, words):
    define('judges = ["kept"]', a="true")
    box.write("kept")
    before = snapshot(box.workspace)
    assert cli("check", "--junit", *words).status == 2
    assert snapshot(box.workspace) == before
