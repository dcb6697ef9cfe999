import hashlib
import json
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parent / "samples"


def kinds(done):
    return {name: (gate["verdict"], gate["kind"]) for name, gate in done.json["gates"].items()}


def location(box):
    key = f"{box.workspace}\0{box.workspace}/gaterunner.toml".encode()
    return box.state / "baselines" / f"{hashlib.sha256(key).hexdigest()}.json"


def test_each_way_of_comparing(box, cli, define):
    lasting = {
        "green": "true",
        "red": "exit 1",
        "worse": "test ! -e flag",
        "better": "test -e flag",
        "after": ("true", 'needs = ["worse"]'),
    }
    define(**lasting, old="true", edited="true", argv="true")
    assert cli("baseline").status == 0
    assert not cli("compare").status
    recorded = location(box).read_bytes()
    box.write("flag")
    define(**lasting, fresh="true", edited="exit 1", argv=("true", 'argv = ["-x"]'))
    done = cli("compare", "--json")
    assert kinds(done) == {
        "green": ("AGREE", "same"),
        "red": ("AGREE", "same"),
        "worse": ("DIVERGE", "regressed"),
        "better": ("DIVERGE", "fixed"),
        "after": ("NOT_COMPARED", "could-not-run"),
        "fresh": ("NOT_COMPARED", "new"),
        "old": ("NOT_COMPARED", "removed"),
        "edited": ("NOT_COMPARED", "judge-changed"),
        "argv": ("NOT_COMPARED", "judge-changed"),
    }
    assert (done.status, done.json["ok"], location(box).read_bytes()) == (1, False, recorded)
    assert (cli("compare", "better").status, cli("compare", "green", "fresh").status) == (1, 0)


def test_a_gate_that_is_now_stopped_has_regressed(box, cli, define):
    define("limits.spill_bytes = 999", a="while test -e flag; do echo aaaaaaaaaa; done")
    cli("baseline")
    box.write("flag")
    done = cli("compare")
    assert (done.status, "stopped now (OUTPUT_LIMIT)" in done.out) == (1, True)


def test_comparing_nothing_is_never_well(box, cli, define):
    define('judges = ["tests"]', a="true")
    assert cli("compare").status == 2
    cli("baseline")
    box.write("tests/new.py")
    done = cli("compare")
    assert (done.status, "tests/new.py (added)" in done.out) == (125, True)
    define()
    done = cli("compare", "--json")
    assert (done.status, kinds(done)) == (125, {"a": ("NOT_COMPARED", "removed")})


def test_the_commit_is_recorded_and_whether_the_workspace_differed(box, cli, define):
    define(a="true")
    assert cli("baseline", "--json").json["commit"] is None
    commit = box.commit()
    assert f"recorded at {commit[:12]}: a" in cli("baseline").out
    box.write("new")
    cli("baseline")
    assert f"passed at {commit[:12]} with uncommitted changes" in cli("compare").out
    assert location(box).stat().st_mode & 0o777 == 0o600


def test_a_gate_that_did_not_run_keeps_its_earlier_verdict(box, cli, define):
    def recorded():
        return {name: entry["status"] for name, entry in json.loads(location(box).read_text())["gates"].items()}

    define(a="true", b="true", c="true")
    cli("baseline")
    define(a="exit 1", b="exit 1")
    assert cli("baseline", "a").status == 0
    assert recorded() == {"a": "failed", "b": "passed", "c": "passed"}
    (box.workspace / "gates/b.sh").unlink()
    assert cli("baseline").status == 125
    assert recorded() == {"a": "failed", "b": "passed"}


def test_no_gate_can_see_the_baseline(box, cli, define):
    define(a=f"! cat {location(box)}")
    cli("baseline")
    assert location(box).exists()
    assert cli("check").status == 0


def test_a_later_versions_file_is_left_untouched(box, cli, define):
    define(a="true")
    file = box.write(location(box), '{"version": 2}')
    for command in ("baseline", "compare"):
        done = cli(command)
        assert (done.status, "later gaterunner" in done.err, file.read_text()) == (125, True, '{"version": 2}')


@pytest.mark.parametrize("content", [b"", b"\xff", b"[]", b'{"version": "1"}', b'{"version": 1, "gates": {"a": {}}}'])
def test_a_damaged_file_is_named_and_then_set_aside(box, cli, define, content):
    define(a="true")
    file = box.write(location(box), content)
    done = cli("compare")
    assert (done.status, "is damaged" in done.err) == (125, True)
    assert cli("baseline").status == 0
    assert Path(f"{file}.damaged").read_bytes() == content


def test_a_baseline_of_version_1_is_still_read(box, cli, define):
    box.write("tests/one.py", "x = 1\n")
    define('judges = ["tests/**"]', a=("true", 'argv = ["-q"]\nenv = { A = "1" }'), b="test -e flag")
    box.write(location(box), (SAMPLES / "baseline-1.json").read_bytes())
    box.write("flag")
    assert kinds(cli("compare", "--json")) == {"a": ("AGREE", "same"), "b": ("DIVERGE", "fixed")}


@pytest.mark.parametrize(("edited", "status"), [("exit 1", 125), ("true # edited", 0)])
def test_touching_a_judge_does_not_silence_its_gates_failure(cli, define, edited, status):
    define(a="true", b="true")
    cli("baseline")
    define(a="true", b=edited)
    assert cli("compare").status == status
