import json
import py_compile
import sys

import pytest

from harness import snapshot

GREP = "grep -x good data"


def fault(path="data", content="bad", more="", name="f"):
    return f'{{ name = "{name}", write = {{ {json.dumps(str(path))} = {json.dumps(content)} }}{more} }}'


def table(*faults):
    return f"faults = [{', '.join(faults)}]"


def verdicts(done):
    return {name: gate["verdict"] for name, gate in done.json["gates"].items()}


@pytest.fixture(autouse=True)
def data(box):
    return box.write("data", "good\n")


def test_each_verdict_and_the_workspace_stays_as_it_was(box, cli, define, runner):
    box.write("f.patch", b"\xef\xbb\xbf--- a/data\r\n+++ b/data\r\n@@ -1 +1 @@\r\n-good\r\n+bad\r\n")
    box.write("stale.patch", "--- a/data\n+++ b/data\n@@ -1 +1 @@\n-other\n+bad\n")
    define(
        proven=(f"touch made; {GREP}", table(fault(), '{ name = "p", patch = "f.patch" }')),
        blind=(GREP, table(fault(), fault("elsewhere", name="sly"))),
        red=("exit 1", table(fault())),
        stale=(GREP, table('{ name = "p", patch = "stale.patch" }')),
        bare="true",
    )
    (box.workspace / "data").chmod(0o444)
    before = snapshot(box.workspace)
    done = cli("falsify", "--runner", runner, "--json")
    assert verdicts(done) == {
        "proven": "proven",
        "blind": "blind",
        "red": "broken",
        "stale": "broken",
        "bare": "unproven",
    }
    assert (done.status, done.json["ok"], list(done.json["repeat"])) == (1, False, ["blind", "red", "stale"])
    assert done.json["gates"]["blind"]["reason"].startswith("fault 'sly': the gate passed")
    assert snapshot(box.workspace) == before


def test_unproven_is_a_finding_only_when_strict(cli, define):
    define(a="true")
    assert (cli("falsify").status, cli("falsify", "--strict").status, cli("falsify", "nope").status) == (0, 1, 2)


def test_a_time_out_is_not_a_catch(cli, define):
    define(
        a=("while ! test -s data; do echo aaaaaaaaaa; done", table(fault(content=""))), top="limits.spill_bytes = 999"
    )
    assert "OUTPUT_LIMIT" in cli("falsify", "--json").json["gates"]["a"]["reason"]
    define(a=(f"{GREP} || sleep 60", "timeout_s = 2\n" + table(fault())))
    done = cli("falsify")
    assert done.status == 1
    assert "blind: fault 'f': the gate was stopped (TOOL_TIMEOUT)" in done.out


def test_expect_is_sought_in_all_of_the_output(cli, define):
    noisy = f"{GREP} || {{ seq 20000; printf '\\033[31mNEE\\033[0mDLE\\n'; seq 20000; exit 1; }} >&2"
    define(a=(noisy, table(fault(more=', expect = "^NEEDLE$"'))), b=(noisy, table(fault(more=', expect = "OTHER"'))))
    done = cli("falsify", "--json")
    assert verdicts(done) == {"a": "proven", "b": "blind"}
    assert "NEEDLE" not in done.json["gates"]["a"]["faults"][0]["result"]["stderr"]["text"]


def test_no_fault_writes_outside_the_copy(box, cli, define, runner):
    box.write(box.outside / "venv/pyvenv.cfg", "precious")
    target = box.write(box.outside / "file", "precious\n")
    links = {"folder": box.outside, "file": target, "dangling": box.outside / "new", "loop": "loop"}
    for name, to in (links | {".venv": box.outside / "venv", "up": "../outside"}).items():
        (box.workspace / name).symlink_to(to)
    names = ["../outside/new", target, "folder/new", "folder/a/b", "file", "dangling", "loop", ".venv/x", "up/file"]
    patches = []
    for index, name in enumerate(["../outside/file", "file", "folder/file"]):
        box.write(f"{index}.patch", f"--- a/{name}\n+++ /dev/null\n@@ -1 +0,0 @@\n-precious\n")
        patches.append(f'{{ name = "p", patch = "{index}.patch" }}')
    define(a=(GREP, table(*map(fault, names), *patches)))
    before = snapshot(box.outside), snapshot(box.workspace)
    gate = cli("falsify", "--runner", runner, "--json").json["gates"]["a"]
    assert gate["verdict"] == "broken"
    assert [trial["reason"][:24] for trial in gate["faults"]] == ["the fault does not apply"] * 12
    assert (snapshot(box.outside), snapshot(box.workspace)) == before


def test_a_link_back_to_the_real_workspace_is_not_written_through(box, cli, define, data, runner):
    (box.workspace / "absolute").symlink_to(data)
    (box.workspace / "relative").symlink_to("data")
    define(a=(GREP, table(fault("absolute"), fault("relative"))))
    gate = cli("falsify", "--runner", runner, "--json").json["gates"]["a"]
    assert gate["faults"][1]["outcome"] == "caught"
    assert data.read_text() == "good\n"


def test_a_fault_that_proves_nothing_does_not_apply(box, cli, define):
    box.write(".env", "secret")
    box.write(".venv/pyvenv.cfg")
    (box.workspace / "out.patch").symlink_to(box.write(box.outside / "p", "--- a/data\n+++ /dev/null\n"))
    reasons = {
        fault(content="good\n"): "changes nothing",
        fault("gates/a.sh", "exit 1"): "own script",
        fault(".env"): "hidden",
        fault(".venv/lib.py"): "not copied",
        fault("gates"): "not a regular file",
        fault("data/below"): "'data'",
        '{ name = "p", patch = "absent.patch" }': "'absent.patch': No such file",
        '{ name = "p", patch = "out.patch" }': "link out of the workspace",
    }
    define(a=(GREP, table(*reasons)))
    trials = cli("falsify", "--json").json["gates"]["a"]["faults"]
    for trial, reason in zip(trials, reasons.values(), strict=True):
        assert (trial["outcome"], reason in trial["reason"]) == ("untried", True), trial["reason"]


@pytest.mark.parametrize("mode", ["read-only", "workspace-write", "danger-full-access"])
def test_whatever_the_policy_grants_nothing_real_is_written(box, cli, define, mode):
    box.write(box.outside / "cache/seen")
    script = f"touch made; touch {box.outside}/cache/made; test -e {box.outside}/cache/seen && {GREP}"
    define(f'mode = "{mode}"\nwrite = ["{box.outside}/cache", "."]', a=(script, f'mode = "{mode}"\n' + table(fault())))
    assert cli("trust", "--yes").status == 0
    before = snapshot(box.outside), snapshot(box.workspace)
    assert verdicts(cli("falsify", "--json")) == {"a": "proven"}
    assert (snapshot(box.outside), snapshot(box.workspace)) == before


def test_a_fault_may_edit_a_pinned_judge_but_a_caller_may_not(box, cli, define):
    define('judges = ["data"]', a=(GREP, table(fault())))
    assert (cli("trust", "--yes").status, cli("falsify").status) == (0, 0)
    box.write("data", "good\nedited\n")
    gate = cli("falsify", "--json").json["gates"]["a"]
    assert (gate["verdict"], gate["control"]["code"]) == ("broken", "JUDGE_CHANGED")


def test_an_editable_install_and_fresh_bytecode_both_see_the_fault(box, cli, define, needs):
    needs("bwrap")
    script = f"PYTHONPATH={box.workspace}/src {sys.executable} -S -c 'import calc; assert calc.x == 1'"
    define(a=(script, table(fault("src/calc.py", "x = 2\n"))))
    py_compile.compile(box.write("src/calc.py", "x = 1\n"))
    assert verdicts(cli("falsify", "--runner", "bwrap", "--json")) == {"a": "proven"}
