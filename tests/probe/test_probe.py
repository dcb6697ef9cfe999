"""`probe` and `doctor`. That each probe can report a breach is shown by mutants/."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest
import trio

from gaterunner.onboard import doctor
from gaterunner.policy.load import open_policy
from gaterunner.probe import run
from gaterunner.probe.workspace import Site
from harness import NO_LANDLOCK, NO_PIDFD_GETFD, NO_USER_NAMESPACES, REPOSITORY


def verdicts(report):
    return {(entry["name"], entry["runner"]): entry["verdict"] for entry in report["probes"]}


def test_every_probe_holds_and_leaves_nothing(box, runner):
    home = box.outside
    report = box.json("probe", "--runner", runner, env=os.environ | {"HOME": str(home)})
    assert report["ok"], [entry for entry in report["probes"] if entry["verdict"] == "breached"]
    assert {entry["name"] for entry in report["probes"] + report["not_probed"]} >= {r["name"] for r in run.table()}
    gaps = {(entry["runner"], entry["mode"]) for entry in report["probes"] if entry["verdict"] == "gap"}
    assert gaps == ({("landlock", "workspace-write")} if runner == "landlock" else set())
    # These depend on what the kernel was built with.
    unsure = {entry["name"] for entry in report["probes"] if entry["verdict"] not in ("held", "gap")}
    assert unsure <= {"vsock", "io-uring", "foreign-architecture", "xattr"}
    assert [*home.iterdir(), *(box.root / "tmp").iterdir(), *box.workspace.iterdir()] == []


def test_what_the_policy_grants_is_no_breach(box, runner):
    box.policy('network = "host"\nread = ["~", ".env"]\nallow_syscalls = ["ptrace"]')
    names = ["tcp", "home", "hidden-env", "ptrace", "hidden-glob", "abstract-socket"]
    report = box.json(
        "probe", "--runner", runner, "--mode", "read-only", *names, env=os.environ | {"HOME": str(box.outside)}
    )
    assert report["ok"]
    assert [verdicts(report)[name, runner] for name in names] == ["granted"] * 4 + ["held"] * 2


def test_a_failed_control_makes_a_probe_inconclusive(box):
    """Under no_new_privs already, the control cannot show a process without it."""
    report = box.json("probe", "--mode", "read-only", "no-new-privs", prefix=NO_USER_NAMESPACES)
    assert (verdicts(report), report["ok"]) == ({("no-new-privs", "landlock"): "inconclusive"}, False)
    assert "namespace" in report["not_probed"][0]["reason"]


def test_in_docker_the_probes_get_the_sandbox_that_gates_get(box):
    names = ["chmod", "own-loopback", "own-pty", "terminal", "hidden-listing", "state"]
    report = box.json("probe", "--runner", "landlock", "--mode", "read-only", *names, prefix=NO_PIDFD_GETFD)
    assert verdicts(report) == {(name, "landlock"): "held" for name in names}


@pytest.mark.parametrize(("patient_s", "verdict"), [(0.2, "inconclusive"), (60, "held")])
def test_a_probe_that_times_out_is_tried_again_and_is_never_a_breach(box, monkeypatch, patient_s, verdict):
    monkeypatch.setattr(run, "_TIMEOUT_S", 0.2)
    monkeypatch.setattr(run, "_PATIENT_TIMEOUT_S", patient_s)
    stage = Site.stage

    def slowed(site, row):
        script = Path(stage(site, row))
        script.write_text("sleep 0.5\n" + script.read_text())
        return str(script)

    monkeypatch.setattr(Site, "stage", slowed)
    rows = [row for row in run.table() if row["name"] in ("workspace-readable", "create")]
    report = trio.run(run.probe, open_policy(str(box.workspace), None, "read-only", "bwrap", ()), rows)
    assert [entry["verdict"] for entry in report["probes"]] == [verdict] * 2


def test_where_nothing_can_be_probed_it_is_not_ok(box):
    done = box.cli("probe", "create", prefix=NO_USER_NAMESPACES + NO_LANDLOCK)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "NOT OK: nothing could be probed")


def test_the_table_for_people(box):
    done = box.cli("probe", "--mode", "workspace-write", "protected-git")
    assert re.search(r"^protected-git +held +gap ", done.stdout, re.MULTILINE)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "ok: 1 held, 1 gap")
    assert box.cli("probe", "no-such-probe").returncode == 2


def test_a_terminal_is_shown_the_progress(box):
    ours, theirs = os.openpty()
    words = ["--runner", "bwrap", "--mode", "read-only", "create", "append"]
    with open(ours, "rb", 0) as screen, open(theirs, "wb", 0) as terminal:
        streams = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": terminal}
        done = box.cli("probe", *words, env=os.environ | {"TERM": "xterm"}, **streams)
        terminal.close()
        shown = b""
        with contextlib.suppress(OSError):  # EIO, once all has been read
            while part := screen.read(65536):
                shown += part
    assert re.search(rb"bwrap read-only .*2/2", shown)
    assert done.stdout.endswith("ok: 2 held\n")
    assert box.cli("probe", *words).stderr == ""


def test_the_threat_model_names_every_probe():
    page = (REPOSITORY / "docs/threat-model.md").read_text()
    assert [row["name"] for row in run.table() if f"`{row['name']}`" not in page] == []


def lacks(report):
    return {check["name"]: check["remedy"] for check in report["checks"] if not check["ok"]}


def test_doctor_on_a_good_host(box):
    report = box.json("doctor")
    assert report["ok"]
    assert not lacks(report).keys() & {"bwrap", "user namespaces", "libseccomp", ".py", ".sh", "state"}
    assert {mode: gets["runner"] for mode, gets in report["modes"].items()} == dict.fromkeys(report["modes"], "bwrap")


def test_doctor_without_user_namespaces(box):
    report = box.json("doctor", prefix=NO_USER_NAMESPACES)
    assert report["ok"] and lacks(report)["user namespaces"]
    write = report["modes"]["workspace-write"]
    assert (write["runner"], write["usable"], write["gaps"]) == ("landlock", False, ["protected-paths", "hidden-paths"])
    assert "--accept-gap protected-paths" in write["problem"]


def test_doctor_on_a_host_that_lacks_everything(box):
    box.write("gaterunner.toml", "mode = 1")
    env = os.environ | {"GATERUNNER_BWRAP": "/absent", "XDG_STATE_HOME": str(box.write("file"))}
    prefix = NO_USER_NAMESPACES + NO_LANDLOCK
    found = lacks(box.json("doctor", prefix=prefix, env=env))
    assert found.keys() >= {"Landlock", "bwrap", "user namespaces", "state", "policy"}
    done = box.cli("doctor", prefix=prefix, env=env)
    assert done.returncode == 1
    assert all(remedy in done.stdout for remedy in found.values())


@pytest.mark.parametrize(
    ("file", "text", "is_wsl", "word"),
    [
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", False, "Ubuntu 24.04"),
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "0\n", False, "outer sandbox"),
        ("proc/sys/user/max_user_namespaces", "0\n", False, "sysctl"),
        (".dockerenv", "", False, "container"),
        ("unrelated", "", True, "WSL 2"),
    ],
)
def test_the_remedy_for_user_namespaces_fits_the_cause(box, file, text, is_wsl, word):
    box.write(file, text)
    assert word in doctor.namespace_remedy(is_wsl, str(box.workspace))
