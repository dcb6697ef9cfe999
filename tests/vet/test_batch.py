"""Many candidates, on this machine and on a cluster."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gaterunner
from gaterunner.vet.candidates.cluster import Cluster, check_address
from harness import marked, marker, snapshot, wait_until

MENDED = "def double(n):\n    return n * 2\n"


def hanging(word):
    return f"import subprocess\nsubprocess.run(['python3', '-c', 'import time; time.sleep(100)', {word!r}])\n"


def test_each_candidate_gets_its_own_verdict_and_nothing_is_touched(project, box):
    project.commit = box.commit()
    project.branch("fix", {"calc.py": MENDED})
    project.branch("own-packages", {"calc.py": "from node_modules.fix import double\n", "node_modules/fix.py": MENDED})
    project.branch("clash", {"NOTES": "theirs\n"})
    project.write("NOTES", "ours\n")
    approved = box.commit()
    patch = (box.git("diff", project.commit, "fix") + "\n").replace("\n", "\r\n")
    saved = box.write(box.outside / "fix é.patch", b"\xef\xbb\xbf" + patch.encode())
    stale = box.write(box.outside / "stale.patch", patch.replace("n + 2", "n + 3"))
    before = snapshot(box.workspace)
    words = ["--against", approved, "fix", "own-packages", "clash", "nowhere", "--patch", saved, "--patch", stale]
    done = project.cli("vet", "--json", *words)
    found = {
        name: (each["verdict"], *(f["kind"] for f in each["findings"]))
        for name, each in done.json["candidates"].items()
    }
    assert (done.status, found) == (
        1,
        {
            "fix": ("accepted",),
            "own-packages": ("rejected", "gate-failed", "environment-changed"),
            "clash": ("review", "conflict"),
            "nowhere": ("review", "does-not-apply"),
            str(saved): ("accepted",),
            str(stale): ("review", "does-not-apply"),
        },
    )
    assert snapshot(box.workspace) == before
    done = project.cli("vet", "--against", approved, "fix")
    assert (done.status, done.out.splitlines()[1].split()[:5]) == (0, ["fix", "accepted", "1", "0", "2"])
    with gaterunner.Runner(box.workspace) as runner:
        assert runner.vet(approved, ["clash"]).candidates["clash"].findings[0].kind == "conflict"


def test_candidates_get_the_line_endings_that_a_checkout_has(project):
    project.write(".gitattributes", "*.csv text eol=crlf\n")
    project.write("tests/row.csv", b"a,b\r\n")
    project.append("tests/test_calc.py", "def test_row():\n    assert b'\\r' in open('tests/row.csv', 'rb').read()\n")
    project.approve()
    project.branch("fix", {"calc.py": "def double(n):\n    return n * 2\n"})
    assert project.cli("vet", "--against", project.commit, "fix").status == 0


def test_an_interrupted_batch_reports_what_it_had_finished(project, box):
    project.commit, word = box.commit(), marker()
    project.branch("fix", {"calc.py": MENDED})
    project.branch("hangs", {"calc.py": hanging(word)})
    command = box.command("vet", "--json", "--against", "HEAD", "-j", "1", "fix", "hangs")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        wait_until(lambda: marked(word), 120)
        process.send_signal(signal.SIGINT)
        answer = json.loads(process.communicate()[0])
    assert (process.returncode, answer["ok"], list(answer["unfinished"])) == (130, False, ["hangs"])
    assert answer["candidates"]["fix"]["verdict"] == "accepted" and not marked(word)


@pytest.mark.parametrize(
    "address, allow_plain, is_allowed",
    [
        ("tcp://127.0.0.1:8786", False, True),
        ("localhost:8786", False, True),
        ("tcp://[::1]:8786", False, True),
        ("tls://cluster.example:8786", False, True),
        ("tcp://cluster.example:8786", True, True),
        ("tcp://cluster.example:8786", False, False),
        ("tcp://127.0.0.1.example:8786", False, False),
        ("tcp://localhost:1@cluster.example:8786", False, False),
        ("ws://127.0.0.1:8786", False, False),
        ("tcp://127.0.0.1", False, False),
    ],
)
def test_an_address_off_loopback_needs_tls(address, allow_plain, is_allowed):
    cluster = Cluster(address, None, allow_plain)
    if is_allowed:
        assert check_address(cluster) is None
    else:
        with pytest.raises(gaterunner.Refusal):
            check_address(cluster)


def test_a_cluster_gives_the_same_verdicts_and_a_cancel_leaves_no_gate(project, box):
    project.commit, word = box.commit(), marker()
    clone = box.outside / "clone"
    box.git("clone", "-q", box.workspace, clone)
    project.write("unit.py", "TWO = 2\n")  # which the machines' clone lacks
    project.commit = box.commit()
    slow = hanging(word + "-slow").replace("100", "1")
    project.branch("fix", {"calc.py": "from unit import TWO\n" + MENDED.replace("2", "TWO")})
    project.branch("slow", {"calc.py": slow + "def double(n):\n    return 4\n"})
    project.branch("edit", {"tests/test_calc.py": "def test_two(): pass\n"})
    project.branch("hangs", {"calc.py": hanging(word)})
    command = box.command("vet", "--json", "--against", project.commit)
    here = json.loads(subprocess.run([*command, "fix", "slow", "edit"], capture_output=True).stdout)
    scene = [sys.executable, Path(__file__).with_name("cluster_scene.py"), box.outside, *command]
    # A network of its own, with nothing but loopback.
    alone = [
        "unshare",
        "--net",
        *([] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]),
    ]
    done = subprocess.run([*alone, *scene], env=os.environ | {"MARKER": word}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    there = json.loads(done.stdout)

    def verdicts(answer):
        return {
            name: (each["verdict"], [f["kind"] for f in each["findings"]])
            for name, each in answer["candidates"].items()
        }

    assert [verdict for verdict, _ in verdicts(here).values()] == ["accepted", "rejected", "review"]
    assert verdicts(there["with a worker killed"]) == verdicts(here)
    assert there["after the cancel"] == {"status": 130, "gates": 0, "unfinished": ["hangs"]}
    assert there["runs on the worker with no sandbox"] == 0
