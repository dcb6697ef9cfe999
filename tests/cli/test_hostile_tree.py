"""Every command, on one workspace with all that makes a walker recurse, hang or trip."""

import inspect
import os
import sys

import pytest

from gaterunner.cli import COMMANDS

POLICY = """
mode = "scratch"
scratch = "copy"
judges = ["**/conftest.py", "judged/**"]
tests = ["tests/**", "**/test_*.py"]
hide = ["**/*.key"]
protect = ["**/*.cfg"]
"""
GATE = """
cd "$TMPDIR"; python3 -c "
import os
for root in '.', '$OLDPWD':
    os.chdir(root)
    for _ in range(300): os.mkdir('m'); os.chdir('m')"
"""
# These walk no workspace.
NO_WALK = {"probe", "serve", "setup", "key", "output"}


@pytest.fixture
def shallow_stack():
    """Python recurses 1,000 deep. Allowing it 250 finds the same faults on a smaller tree."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 250)
    yield
    sys.setrecursionlimit(before)


def dig(top, name, depth):
    here = os.open(top, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir(name, dir_fd=here)
        here, above = os.open(name, os.O_RDONLY, dir_fd=here), here
        os.close(above)
    for file in ("conftest.py", "test_a.py", ".gitignore"):
        os.mknod(file, dir_fd=here)
    os.close(here)


@pytest.mark.parametrize("shape", ["deeper than Python recurses", "longer than a path can be"])
def test_no_command_trips_on_a_hostile_tree(box, cli, define, shallow_stack, shape):
    fault = 'faults = [{ name = "x", write = { "a.txt" = "x" } }]'
    define(POLICY, unit=(GATE + "! grep x a.txt", f'cache = true\nkeep = ["**/*.txt"]\n{fault}'))
    box.write("a.txt")
    box.commit()
    for top in ("src", "tests", "judged", "node_modules"):
        folder = box.write(f"{top}/\udcff\n\x1b[2J").parent
        dig(folder, *(("d", 300) if "recurses" in shape else ("d" * 200, 25)))
        os.mkfifo(folder / "conftest.py")
        (folder / "loop").symlink_to("loop")
        (folder / "up").symlink_to("..")
    receipt = box.outside / "receipt.json"
    calls = [
        ["trust", "--yes"],
        ["explain", "--gate", "unit"],
        ["run", "--runner", "bwrap", "--gate", "unit"],
        ["run", "--runner", "landlock", "--gate", "unit"],
        ["check", "--changed", "HEAD", "--receipt", receipt],
        ["verify", receipt],
        ["baseline"],
        ["compare"],
        ["falsify"],
        ["vet"],
        ["vet", "--against", "HEAD"],
        ["init", "--update"],
        ["doctor"],
        ["log"],
        ["prune"],
    ]
    assert {call[0] for call in calls} | NO_WALK == set(COMMANDS)
    tripped = {}
    for call in calls:
        try:
            done = cli(*call)
            said = done.out + done.err
        except Exception as error:
            said = f"INTERNAL: {error!r}"
        if any(word in said for word in ("INTERNAL", "Recursion", "usage:", "BAD_POLICY")):
            tripped[" ".join(map(str, call))] = said[-300:]
    assert tripped == {}
    if "recurses" in shape:  # the other tree may be refused, with the reason
        assert [run["status"] for run in cli("log", "--json", "-n", "0").json["runs"][-3:]] == ["passed"] * 3
