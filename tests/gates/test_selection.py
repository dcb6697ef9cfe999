import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaterunner.gates import selection
from gaterunner.policy.load import open_policy
from gaterunner.policy.model import Env, Gate


@given(st.lists(st.sets(st.integers(0, 7)), min_size=1, max_size=8), st.integers(1, 9))
def test_shards_cover_every_gate_and_hold_their_needs(box, graph, count):
    needs = {f"g{at}": tuple(f"g{need}" for need in each if need < at) for at, each in enumerate(graph)}
    gates = {name: Gate(name, "g.sh", Env((), {}), needs=needs[name]) for name in needs}
    policy = open_policy(str(box.workspace))._replace(gates=gates)
    shards = [selection.share(policy, list(gates), index, count) for index in range(1, count + 1)]
    assert {name for shard in shards for name in shard} == set(gates)
    assert all(set(needs[name]) <= set(shard) for shard in shards for name in shard)
    assert all(shards[: len(gates)])
    if not any(needs.values()):
        assert sum(map(len, shards)) == len(gates)


def test_a_gate_of_another_shard_is_shown_and_is_no_failure(cli, define):
    define(b="exit 1", a="true")
    done = cli("check", "--shard", "1/2", "--json")
    assert (done.status, list(done.json["gates"]), done.json["skipped"]) == (0, ["a"], {"b": "not in shard 1/2"})
    assert cli("check", "--shard", "2/2").status == 1


@pytest.mark.parametrize(
    ("pattern", "path", "selected"),
    [
        ("src/**", "src/a/b.py", True),
        ("src", "src/.hidden", True),
        ("src/**", "src2/a.py", False),
        ("*.py", "a.py", True),
        ("*.py", "src/a.py", False),
        ("**/*.py", "a.py", True),
        ("**/*.py", "src/a/b.py", True),
        ("**/*.py", "src/a.pyi", False),
        ("src/*/data", "src/a/data/x", True),
        ("**", "~/x", True),
        ("vendor/lib/**", "vendor", True),
        ("**/*.c", "vendor", True),
        ("alias/*.c", "vendor/a.c", True),
        ("src/**", "gates/a.sh", True),
        ("src/**", "gates/b.sh", False),
        ("src/**", "gaterunner.toml", True),
        ("src/**", "gone/conftest.py", True),
        ("src/**", "tests/deleted.py", True),
        ("src/**", "tests/__pycache__/a.pyc", False),
    ],
)
def test_which_paths_select_a_gate(box, define, pattern, path, selected):
    define('judges = ["tests/**", "*/conftest.py"]', a=("true", f'inputs = ["{pattern}"]'), b="true")
    box.write("vendor/lib/a.c")
    box.write("tests/__pycache__/a.pyc")
    (box.workspace / "alias").symlink_to("vendor")
    policy = open_policy(str(box.workspace))
    assert selection.affected(policy._replace(judges=() if path == "vendor" else policy.judges), ["a"], [path]) == (
        ["a"] * selected
    )


@pytest.fixture
def project(box, define):
    define(
        base=("true", "inputs = []"),
        code=("true", 'inputs = ["src/**"]\nneeds = ["base"]'),
        docs=("true", 'inputs = ["docs/**", ".env"]'),
    )
    for name in ("src/a.py", "docs/a.md", ".env"):
        box.write(name, "first")
    box.write(".gitignore", "*.log")
    box.commit()


def test_changed_selects_by_inputs_with_a_tracked_secret(box, cli, project, runner):
    box.write("docs/ignored.log")
    done = cli("check", "--changed", "HEAD", "--runner", runner, "--json")
    assert (done.status, done.json["ok"], len(done.json["skipped"])) == (2, False, 3)
    box.write("src/é \n.py")
    done = cli("check", "--changed", "HEAD", "--runner", runner, "--json")
    assert (done.status, list(done.json["gates"]), done.json["notes"]) == (0, ["base", "code"], [])
    assert done.json["skipped"] == {"docs": "no input changed since 'HEAD'"}


def test_a_move_selects_both_ends_once_committed(box, cli, project):
    box.git("mv", "src/a.py", "docs/a.py")
    box.commit()
    done = cli("check", "--changed", "HEAD~1", "--json")
    assert (done.json["skipped"], done.json["notes"]) == ({}, [])


def test_telling_git_to_look_away_hides_no_change(box, cli, project):
    box.git("update-index", "--assume-unchanged", "src/a.py")
    box.write("src/a.py", "second")
    box.write(".git/info/exclude", "new.md")
    box.write("docs/new.md")
    done = cli("check", "--changed", "HEAD", "--json")
    assert (done.status, done.json["skipped"], done.json["notes"]) == (0, {}, [])


@pytest.mark.parametrize("revision", ["no-such-branch", "--output=made", "", "HEAD..HEAD", "^HEAD", "HEAD:src"])
def test_everything_runs_if_git_cannot_tell(box, cli, project, revision):
    done = cli("check", "docs", f"--changed={revision}", "--json")
    assert (done.status, list(done.json["gates"])) == (0, ["docs"])
    assert "git cannot tell" in done.json["notes"][0]
    assert not (box.workspace / "made").exists()
