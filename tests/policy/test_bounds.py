"""What a caller can write takes bounded work. Without its bound, each test here would not end."""

import os
import subprocess
import sys

import pytest

from gaterunner.errors import Refusal
from gaterunner.kernel.launcher import folders
from gaterunner.policy import git_layout, globs, judges, load
from gaterunner.trees import tree
from gaterunner.util import paths, work
from harness import REPOSITORY


def run(cli, *words):
    return cli("run", "--json", *words).json


def test_a_long_dotted_key_is_refused(box, cli):
    box.write("gaterunner.toml", "a." * 50_000 + "a = 1")
    assert run(cli, "g.sh")["code"] == "BAD_POLICY"


def test_repeated_stars_cost_no_more_than_one(box, cli, define):
    box.write("a/" * 40 + "x")
    define(f'hide = ["{"**/a/**/" * 14}x"]', a=f"! cat {'a/' * 40}x")
    assert run(cli, "--gate", "a")["status"] == "passed"


def test_a_pattern_that_backtracks_refuses_the_argument(cli, define):
    define(a=("true", r"allow_args = ['(\w+/?)+\.py']"))
    name = "tests/test_something_with_a_rather_long_name"
    assert [run(cli, "--gate", "a", name + end)["code"] for end in (".py", ".txt")] == [None, "ARGV_NOT_ALLOWED"]


def test_a_huge_file_is_not_hashed(box, cli, define):
    define('judges = ["j"]', a="true")
    huge = box.write("j")
    cli("trust", "--yes")
    os.truncate(huge, 1 << 40)
    assert run(cli, "--gate", "a")["code"] == "JUDGE_CHANGED"
    assert "to leave out j" in cli("trust", "--yes", "--json").json["message"]
    cli("trust", "--revoke")
    done = cli("check", "--receipt", box.outside / "receipt.json")
    assert "the tree is too large" in done.out + done.err


def test_no_walker_recurses_on_a_trees_depth(box, cli, define):
    define('judges = ["deep", "**/conftest.py"]\ntests = ["**/a"]', a="true")
    for link in range(1200):
        os.symlink(f"link{link + 1}", box.workspace / f"link{link}")
    os.symlink("link0", box.workspace / ".git")
    folder = os.open(box.workspace, os.O_RDONLY)
    for name in ["deep", *["dd"] * 1500]:  # past both Python's limit on recursion and PATH_MAX
        os.mkdir(name, dir_fd=folder)
        inner = os.open(name, os.O_RDONLY, dir_fd=folder)
        os.close(folder)
        folder = inner
    os.close(folder)
    answer = cli("trust", "--yes", "--json").json
    assert (answer["pinned"], "unreadable" in answer["judges"].values()) == (True, True)
    assert run(cli, "--gate", "a")["status"] == "passed"
    folders.remove(str(box.workspace / "deep"))


@pytest.mark.parametrize(
    "job",
    [
        judges.find,
        judges.find_tests,
        lambda policy: paths.digest(policy.file),
        lambda policy: globs.expand("**/x", policy.workspace),
        lambda policy: git_layout.hooks(policy.workspace),
        lambda policy: tree.survey(policy, tree.Meter()),
    ],
)
def test_long_work_can_be_cancelled(box, define, job):
    define('tests = ["gates"]', a="true")
    policy = load.open_policy(str(box.workspace))

    def cancelled():
        raise Refusal("CANCELLED", "cancelled")

    with work.cancellable(cancelled), pytest.raises(Refusal, match="cancelled"):
        job(policy)


def test_a_slice_of_the_fuzz():
    command = [sys.executable, REPOSITORY / "scripts/fuzz", "--inputs", "300", "--slow", "10"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("300 inputs")) == (0, 3), done.stdout + done.stderr
