"""Listing runs, and summing up gates."""

import statistics

import pytest

from gaterunner.trees import tree


@pytest.fixture
def summary(cli):
    return lambda *words: {gate["gate"]: gate for gate in cli("log", "--json", *words).json["gates"]}


def test_an_empty_history_is_no_error_and_makes_no_ledger(cli, ledger):
    assert cli("log", "--json").json == {"runs": [], "gates": []}
    done = cli("log")
    assert (done.status, cli("verify").status, ledger.exists()) == (0, 0, False) and "no such run" in done.out


def test_filters(box, cli, define, monkeypatch):
    define(lint="true", unit="false")
    box.write("sub/tool.sh", "true")
    with box.runner() as runner:
        lint, unit = (runner.run(gate=name).run_id for name in ("lint", "unit"))
        tool = runner.run("sub/tool.sh").run_id
    other = cli("run", "--json", "--workspace", box.outside, "missing.sh").json["run_id"]

    def listed(*words):
        return [run["run_id"] for run in cli("log", "--json", *words).json["runs"]]

    assert listed() == listed("--since", "1d") == listed("--since", "2001-01-31") == [tool, unit, lint]
    assert listed("--all") == [other, tool, unit, lint] and listed("--workspace", box.outside) == [other]
    assert listed("-n", "2") == [tool, unit]
    assert listed("--gate", "unit") == listed("--status", "failed") == listed("--run", unit) == [unit]
    assert listed("--since", "9000-01-01") == listed("--gate", "' OR 1 --") == listed("--gate", "\udcff") == []
    monkeypatch.chdir("sub")
    assert listed("--script", "tool.sh") == [tool]
    assert cli("log", "--script", "tool.sh").out.splitlines()[-1].split()[:3] == ["sub/tool.sh", "1", "100%"]
    refused = cli("run", "--json", "gone.sh").json["run_id"]
    assert listed("--script", "gone.sh") == [refused]
    for words in (["--since", "soon"], ["--since", "0001-01-01"], ["-n", "-1"], ["--status", "green"]):
        assert cli("log", *words).status == 2


def test_pass_rate_and_median_count_verdicts_only(box, cli, define, summary):
    define(unit=('exit "$1"', "allow_args = ['[01]']"))
    with box.runner() as runner:
        times = [runner.run(gate="unit", argv=[code]).duration_s for code in "0010"]
        assert runner.run(gate="unit", argv=["2"]).status == "refused"
    unit = summary("-n", "1", "--status", "failed")["unit"]
    assert (unit["runs"], unit["passed"], unit["pass_rate"], unit["flaky_trees"]) == (4, 3, 0.75, 0)
    assert unit["median_s"] == round(statistics.median(times), 4)
    assert cli("log").out.splitlines()[-1].split()[:3] == ["unit", "4", "75%"]


def test_flaky_means_different_verdicts_on_the_same_tree(box, cli, define, summary, issue):
    define(steady="test -e fix", flaky="test -e luck")
    box.write(".gitignore", "luck\n")

    def flaky():
        return {name: gate["flaky_trees"] for name, gate in summary().items()}

    cli("check")
    box.write("fix")
    luck = box.write("luck")
    cli("check")
    assert flaky() == {"steady": 0, "flaky": 0}  # both were fixed, for all that the ledger knows
    luck.unlink()
    assert cli("run", "--gate", "flaky").status == cli("check", "--mode", "scratch").status == 1
    assert flaky() == {"steady": 0, "flaky": 0}  # the one has no digest, and the other is another call
    issue()
    assert flaky() == {"steady": 0, "flaky": 1}
    assert cli("log").out.splitlines()[-2].split()[::4] == ["flaky", "1"]


def test_a_gate_after_one_that_writes_is_on_another_tree(box, cli, summary):
    box.write("format.sh", "echo tidy > source")
    box.write("lint.sh", "grep tidy source")
    box.write("source", "messy")
    box.policy("[gates.format]\nscript = 'format.sh'\nmode = 'workspace-write'\n[gates.lint]\nscript = 'lint.sh'")
    assert [cli("check", *names).status for names in (["lint"], [], ["lint"])] == [1, 0, 0]
    last, after, writer, first = [run["tree"] for run in cli("log", "--json").json["runs"]]
    assert first == writer != after == last and summary()["lint"]["flaky_trees"] == 0


def test_a_plain_check_records_the_digest_that_a_receipt_has(box, cli, define, issue):
    define(unit="true")
    box.write(".gitignore", "*.log\n")
    forced = box.write("forced.log")
    box.commit()
    cli("check")
    box.git("add", "-f", forced)
    cli("check")
    cli("check")
    issue()
    signed, again, after, before = [run["tree"] for run in cli("log", "--json").json["runs"]]
    assert signed == again == after != before


def test_a_large_tree_is_digested_only_for_a_receipt(cli, define, issue, monkeypatch):
    define(unit="true")
    monkeypatch.setattr(tree, "FINGERPRINT_ENTRIES", 2)
    assert cli("check").status == 0
    issue()
    assert [bool(run["tree"]) for run in cli("log", "--json").json["runs"]] == [True, False]


def test_a_callers_words_stay_text(box, cli):
    hostile = "\x1b]0;title\x07\n\r\u202e\udcff"
    with box.runner() as runner:
        runner.run(gate=hostile, argv=[hostile, "x" * 250])
    _, row = cli("log").out.split("\n")[:-1]
    assert row.isprintable() and "title" in row and len(row) < 250
    assert cli("log", "--json").json["runs"][0]["argv"][0] == hostile
