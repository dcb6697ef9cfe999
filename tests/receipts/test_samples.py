"""Files of format version 1, which every later release must still open. They are never made again."""

import json
import shutil
from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"
KEY, RECEIPT = SAMPLES / "key-1.pem", SAMPLES / "receipt-1.json"


def plant(box):
    """The tree that the receipt was issued for."""
    for name, entry in json.loads((SAMPLES / "tree-1.json").read_text()).items():
        if "link" in entry:
            (box.workspace / name).symlink_to(entry["link"])
        else:
            box.write(name, entry["text"].encode()).chmod(0o755 if entry.get("executable") else 0o644)


def test_a_receipt_of_version_1_verifies(box, failures):
    plant(box)
    assert not failures(RECEIPT, "--key", KEY, "--strict")
    box.write("src/café.py", "edited")
    assert list(failures(RECEIPT, "--key", KEY)) == ["tree"]


def test_a_ledger_of_version_1_is_read_and_added_to(box, cli, ledger):
    box.state.mkdir(parents=True)
    shutil.copyfile(SAMPLES / "ledger-1.sqlite", ledger)
    assert cli("verify", "--json").json == {"ok": True, "rows": 10, "anchors": 0, "problems": []}
    history = cli("log", "--json", "--all").json
    assert [(run["gate"] or run["script"], run["status"]) for run in history["runs"]] == [
        ("hang.sh", "unfinished"),
        ("/tmp/sample/workspace/missing.sh", "refused"),
        ("unit", "passed"),
        ("lint", "passed"),
        ("unit", "failed"),
        ("lint", "passed"),
    ]
    assert [(gate["gate"], gate["pass_rate"], gate["flaky_trees"]) for gate in history["gates"]] == [
        ("lint", 1, 0),
        ("unit", 0.5, 1),
    ]
    assert not box.run("true", name="gate.sh").hints
    assert cli("verify", "--json").json == {"ok": True, "rows": 12, "anchors": 0, "problems": []}
