"""`run` and `explain` on the command line."""

import subprocess
import sys

import pytest

from harness import GATERUNNER


@pytest.mark.parametrize(
    ("source", "words", "status"),
    [
        ("true", [], 0),
        ("exit 7", [], 7),
        ("kill -SEGV $$", [], 139),
        ("kill -RTMIN+2 $$", [], 164),
        ("sleep 30", ["--timeout", "0.1"], 124),
        ("true", ["--runner=landlock", "--mode=workspace-write"], 125),
        ("true", ["--timeout", "601"], 126),
        ("true", ["--timeout", "nan"], 126),
        ("true", ["--cwd", ".."], 126),
        ("true", ["--timeout", "soon"], 2),
        ("true", ["--mode", "everything"], 2),
        ("true", ["--unknown"], 2),
        ("true", ["--json=yes"], 2),
        ("true", ["--timeout=9", "--accept-gap", "hidden-paths", "--"], 0),
    ],
)
def test_exit_statuses(box, source, words, status):
    box.write("gate.sh", source)
    done = box.cli("run", *words, "gate.sh")
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (status, "", False)


def test_all_that_follows_the_script_is_the_scripts(box):
    box.write("gate.sh", 'printf "[%s]" "$@"; printf err >&2')
    done = box.cli("run", "gate.sh", "--json", "--", "--mode", "-h", "")
    assert done.stdout == "[--json][--][--mode][-h][]"
    assert done.stderr.startswith("err\ngaterunner: passed: exit 0")


def test_a_named_gate_takes_its_arguments_after_the_options(box):
    box.write("gate.sh", 'printf "[%s]" "$@"')
    box.policy('[gates.a]\nscript = "gate.sh"\nargv = ["fixed"]\nallow_args = ["-k", "--json", "x"]')
    assert box.cli("run", "--gate", "a", "--timeout", "9", "-k", "x").stdout == "[fixed][-k][x]"
    assert box.cli("run", "--gate", "a", "--", "--json").stdout == "[fixed][--json]"
    assert box.json("run", "--gate", "a", "y")["code"] == "ARGV_NOT_ALLOWED"


def test_paths_start_from_the_shells_folder_and_the_workspace_is_found(box):
    box.write("gaterunner.toml")
    box.write("sub/gate.sh", "pwd")
    for words, start in (([], box.workspace), (["--cwd", "."], box.workspace / "sub")):
        done = subprocess.run([*GATERUNNER, "run", *words, "gate.sh"], cwd=box.workspace / "sub", capture_output=True)
        assert done.stdout.decode() == f"{start}\n"


@pytest.mark.parametrize("words", [[], ["fly"], ["--json", "run"], ["run"], ["run", "--timeout"]])
def test_wrong_usage(box, words):
    done = subprocess.run([*GATERUNNER, *words], cwd=box.workspace, capture_output=True, text=True)
    assert (done.returncode, "usage:" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "words",
    [
        ["prune", "--workspace", "."],
        ["key", "--policy", "p.toml"],
        ["output", "id", "--workspace", "."],
        ["log", "--mode", "scratch"],
        ["trust", "--runner", "bwrap"],
    ],
    ids=" ".join,
)
def test_a_command_refuses_an_option_that_it_would_ignore(cli, words):
    done = cli(*words)
    assert (done.status, f"unrecognized arguments: {words[-2]}" in done.err) == (2, True)


def test_work_that_never_notices_its_cancel_does_not_hold_up_a_signal():
    program = """if True:
        import os, time
        from gaterunner import cli
        from gaterunner.cli import signals
        signals._GRACE_S = 0.1
        cli.dispatch = lambda words: signals.run_in_thread(lambda cancel: (os.kill(os.getpid(), 15), time.sleep(999)))
        cli.main()
    """
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 143


def test_a_callers_text_stays_text(box):
    done = box.cli("run", "\x1b[2J\ngaterunner: passed.sh")
    assert "\x1b" not in done.stderr
    assert done.stderr.count("\n") == 1


def test_a_bad_policy_is_a_result_for_run_and_an_error_for_the_rest(box):
    file = box.write("gaterunner.toml", 'mdoe = "scratch"')
    box.write("gate.sh")
    assert box.json("run", "gate.sh")["message"] == f"{file}: mdoe: unknown key; did you mean 'mode'?"
    done = box.cli("explain")
    assert (done.returncode, done.stderr.startswith("gaterunner: BAD_POLICY: ")) == (125, True)


def test_explain_shows_each_setting_with_its_origin_and_runs_nothing(box):
    box.write("gate.sh", "echo > ran")
    box.write(".env")
    file = box.policy("limits.timeout_s = 9")
    report = box.json("explain", "--mode", "workspace-write", "gate.sh", "-q")
    origins = {key: report["settings"][key]["origin"] for key in ("mode", "limits.timeout_s", "network")}
    assert origins == {"mode": "--mode", "limits.timeout_s": str(file), "network": "default"}
    assert (report["decision"]["status"], report["sandbox"]["runner"]) == ("allowed", "bwrap")
    assert report["command"][1:] == [f"{box.workspace}/gate.sh", "-q"]
    assert f"{box.workspace}/gate.sh" in report["paths"]["protected"]
    assert f"{box.workspace}/.env" in report["paths"]["hidden"]
    assert (report["no_effect"], (box.workspace / "ran").exists()) == ([], False)
    refused = box.cli("explain", "../x.sh")
    assert (refused.returncode, "refused: OUTSIDE_ROOTS" in refused.stdout) == (1, True)


@pytest.mark.parametrize(
    ("policy", "why"),
    [
        ('read = ["/no/such"]', "does not exist"),
        ('read = ["src"]', "readable already"),
        ('mode = "scratch"\nwrite = ["src"]', "not written in scratch"),
        ('mode = "workspace-write"\nwrite = [".git/hooks"]', "it is protected"),
        ('hide = ["src"]\nwrite = ["src"]', "it is hidden"),
        ('hide = ["*.nothing"]', "matches nothing"),
        ('borrow = ["absent"]', "not a folder now"),
        ('protect = ["src"]', "nothing is writable"),
        ('judges = ["src"]', "gaterunner trust"),
        ('scratch = "copy"', "no gate runs in scratch"),
        ('roots = ["absent"]', "does not exist"),
        ('env.pass = ["NOT_SET_ANYWHERE"]', "not set"),
        ('allow_syscalls = ["getpid"]', "not among"),
        ('accept_gaps = ["hidden-paths"]', "does not have that gap"),
        ('mode = "danger-full-access"\nhide = ["src"]', "no sandbox"),
    ],
)
def test_explain_flags_a_setting_that_has_no_effect(box, policy, why):
    box.write("src/a")
    box.write(".git/hooks/a")
    box.policy(policy)
    (note,) = box.json("explain")["no_effect"]
    assert why in note


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_does_not_change_the_verdict(box, closed):
    box.write("gate.sh", "echo out; echo err >&2; exit 7")
    assert box.cli("run", "gate.sh", prefix=["sh", "-c", f'"$@" {closed}', "sh"]).returncode == 7


@pytest.mark.parametrize(
    ("report", "code"), [("", "NO_TESTS"), ("<testcase name='a'><failure/></testcase>", "TESTS_FAILED")]
)
def test_run_exits_1_if_only_the_report_fails_the_gate(box, define, report, code):
    define(unit=(f'echo "<testsuite>{report}</testsuite>" > $GATERUNNER_REPORT', 'report = "junit"'))
    done = box.cli("run", "--gate", "unit")
    assert (done.returncode, code in done.stderr) == (1, True)


@pytest.mark.parametrize(
    "words",
    [
        ["run", "--gate", "a"],
        ["run", "--json", "--gate", "a"],
        ["run", "--help"],
        ["check", "--json"],
        ["log"],
        ["key"],
    ],
    ids=" ".join,
)
def test_an_output_that_cannot_be_written_gives_a_message_and_125(box, define, words):
    define(a="echo out; exit 1")
    done = box.cli(*words, prefix=["sh", "-c", '"$@" > /dev/full', "sh"])
    assert (done.returncode, done.stderr.count("\n")) == (125, 1), done.stderr
    assert "No space left on device" in done.stderr


def test_with_nowhere_to_say_so_it_is_still_125(box):
    box.write("gate.sh", "true")
    assert box.cli("run", "gate.sh", prefix=["sh", "-c", '"$@" > /dev/full 2>&1', "sh"]).returncode == 125
