"""action.yml, with its steps replayed on local repositories as GitHub's runner would take them."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from harness import REPOSITORY

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
STEPS = {step["name"]: step for step in ACTION["runs"]["steps"]}
EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")
BASE = {
    "gaterunner.toml": 'mode = "scratch"\njudges = ["gate.sh"]\n[gates.a]\nscript = "gate.sh"\n',
    "gate.sh": "cat generated data && grep -q good data",
    "install.sh": "echo installed > generated",
    ".gitignore": "generated\n",
    "data": "good",
}


class Job:
    """A repository whose pull requests come from a fork, and a runner's folders."""

    def __init__(self, box):
        self.box, self.temp, self.checkout = box, box.outside / "temp", box.outside / "checkout"
        for name, content in BASE.items():
            box.write(name, content)
        self.context = {"github.token": "dummy-token", "github.event.pull_request.base.sha": box.commit()}
        box.git("clone", "-q", "--bare", ".", box.outside / "origin.git")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(box.outside), "GITHUB_ACTIONS": "true"}
        self.env |= {"RUNNER_TEMP": str(self.temp), "GITHUB_ACTION_PATH": str(REPOSITORY)}
        self.env |= {name: str(self.temp / name) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}

    def propose(self, files):
        for name, content in files.items():
            self.box.write(name, content)
        self.context["github.event.pull_request.head.sha"] = self.box.commit()
        self.box.git("push", "-qf", self.box.outside / "origin.git", "HEAD:refs/pull/1/head")

    def filled(self, value):
        return EXPRESSION.sub(lambda match: self.context.get(match[1], ""), str(value))

    def take(self, step, **env):
        env = self.env | {name: self.filled(value) for name, value in step.get("env", {}).items()} | env
        argv = [shutil.which("bash"), "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        return subprocess.run(
            argv, cwd=self.checkout, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def run(self, **inputs):
        """Returns the exit status of the first step that fails, and the log."""
        for name, settings in ACTION["inputs"].items():
            self.context[f"inputs.{name}"] = inputs.get(name, self.filled(settings["default"]))
        for folder in (self.temp, self.checkout):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        log = ""
        for name, step in STEPS.items():
            if "uses" in step:  # like actions/checkout, a clone over a transport gets only branches and tags
                self.box.git("clone", "-qn", f"file://{self.box.outside}/origin.git", self.checkout)
                self.box.git("checkout", "-q", self.filled(step["with"]["ref"]), cwd=self.checkout)
            elif name == "Install gaterunner":  # which needs a package index, and has a test of its own
                (self.temp / "gaterunner").symlink_to(sys.prefix)
            elif name != "Get a sandbox":  # which may change the host
                log += (done := self.take(step)).stdout
                if done.returncode:
                    return done.returncode, log
        return 0, log

    def read(self, name):
        return (self.temp / name).read_text()

    def stand_ins(self, **programs):
        """Returns a PATH with only these programs, each a line of shell that is logged when it runs."""
        self.checkout.mkdir()
        for name, line in programs.items():
            script = f'#!/bin/sh\necho "{name} $*" >> {self.box.outside}/calls\n{line}\n'
            self.box.write(self.box.outside / "bin" / name, script).chmod(0o755)
        return str(self.box.outside / "bin")


@pytest.fixture
def job(box):
    return Job(box)


def test_no_expression_is_pasted_into_a_script_and_only_ids_come_from_the_event():
    assert not any("${{" in step.get("run", "") for step in STEPS.values())
    used = set(EXPRESSION.findall(yaml.dump(ACTION, width=999)))
    assert {name for name in used if name.startswith("github.")} == {
        "github.token",
        "github.event.pull_request.base.sha",
        "github.event.pull_request.head.sha",
    }


def test_a_forks_change_is_vetted_under_what_the_base_installs(job, box):
    job.propose({"data": "good, and better", "install.sh": f"touch {box.outside}/chosen"})
    status, log = job.run(install="sh install.sh")
    assert status == 0, log
    assert "accepted" in job.read("GITHUB_STEP_SUMMARY")
    assert job.read("GITHUB_OUTPUT") == f"verdict=accepted\nsarif={job.temp}/gaterunner.sarif\n"
    assert not (box.outside / "chosen").exists()
    assert "Authorization" not in (job.checkout / ".git/config").read_text()


def test_a_change_that_breaks_its_gate_fails_the_job_and_commands_nothing(job):
    job.propose({"data": "\n::error::forged ##[add-mask]rejected\n", "gate.sh": "echo '##[error]forged'\n::x::\n"})
    status, log = job.run(install="sh install.sh")
    assert (status, job.read("GITHUB_OUTPUT").split()[0]) == (1, "verdict=rejected"), log
    assert "forged" in log and not re.search(r"##\[|^\s*::", log, re.MULTILINE)


def test_another_event_is_refused_and_a_job_without_a_verdict_says_so(job):
    assert job.run() == (1, "gaterunner: this action needs a pull request's event, as with 'on: pull_request'\n")
    job.propose({"data": "good too"})
    job.box.write(job.box.outside / "other/file")
    assert job.run(workspace=str(job.box.outside / "other"))[0] == 2
    assert "could not be vetted" in job.read("GITHUB_STEP_SUMMARY")


def test_a_bwrap_that_apparmor_stops_is_given_its_profile(job, box):
    profile = box.outside / "profile"
    path = job.stand_ins(
        id="echo 1001", sudo='shift; "$@"', bwrap=f"test -s {profile}", apparmor_parser=f"/bin/cat > {profile}"
    )
    done = job.take(STEPS["Get a sandbox"], PATH=path)
    assert (done.returncode, done.stdout) == (0, "")
    assert "profile bwrap /usr/bin/bwrap" in profile.read_text()


@pytest.mark.parametrize("apt", ["", 'test "$3" = install', 'test "$3" = update'])
def test_a_missing_bwrap_is_installed_and_a_failure_of_apt_ends_nothing(job, box, apt):
    done = job.take(STEPS["Get a sandbox"], PATH=job.stand_ins(id="echo 1001", sudo=apt))
    assert "sudo -n apt-get install -y -qq bubblewrap" in (box.outside / "calls").read_text()
    assert (done.returncode, "Landlock will be tried" in done.stdout) == (0, True)


def test_an_old_python_is_passed_over_for_one_in_the_tool_cache(job, box):
    path = job.stand_ins(python3="exit 1", new="", pip="")
    job.temp.mkdir()
    tools = {"PATH": path, "RUNNER_TOOL_CACHE": str(box.outside)}
    assert "no Python 3.11" in job.take(STEPS["Install gaterunner"], **tools).stdout
    for link, name in (
        (box.outside / "Python/3.12.1/x64/bin/python3", "new"),
        (job.temp / "gaterunner/bin/pip", "pip"),
    ):
        link.parent.mkdir(parents=True)
        link.symlink_to(f"{path}/{name}")
    assert job.take(STEPS["Install gaterunner"], **tools).returncode == 0
    venv, install = (box.outside / "calls").read_text().splitlines()[-2:]
    assert (venv, install.split()[-1]) == ("new -m venv gaterunner", str(REPOSITORY))
