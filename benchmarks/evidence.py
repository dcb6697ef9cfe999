"""How long evidence takes: a large tree's digest, `verify`, and `log` on a long ledger. Prints medians.

Run it with the Python that gaterunner is installed in. It works in a temporary folder, with a state folder of its own.
"""

import argparse
import compileall
import os
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import gaterunner
from gaterunner.ledger.store import COLUMNS, FILE_NAME, link
from gaterunner.policy.load import open_policy
from gaterunner.session.core import Session
from gaterunner.trees import tree

GATES = ("lint", "types", "unit", "integration")
IGNORED = "__pycache__/\n*.py[cod]\n/build/\n/dist/\n.venv/\n*.log\n!keep.log\n**/node_modules\n.coverage*\n"


def measure(title, call, rounds):
    times = []
    for _ in range(rounds + 1):
        begun = time.perf_counter()
        call()
        times.append(time.perf_counter() - begun)
    print(f"  {title:34} {statistics.median(times[1:]) * 1000:8.0f} ms", flush=True)  # the first round warms up


def command(workspace, *words):
    argv = [sys.executable, "-m", "gaterunner", *map(str, words)]
    return lambda: subprocess.run(argv, cwd=workspace, stdout=subprocess.DEVNULL, check=True)


def make_workspace(folder, files):
    """Files of up to 16 KiB, twenty to a folder. One ignored file makes the digest ask git what it tracks."""
    chance = random.Random(0)
    for number in range(files):
        path = folder / f"src/p{number // 400}/m{number // 20}/f{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(chance.randbytes(chance.randrange(16 << 10)))
    (folder / ".gitignore").write_text(IGNORED)
    (folder / "build.log").touch()
    (folder / "gate.sh").write_text("true\n")
    (folder / "gaterunner.toml").write_text("".join(f"[gates.{name}]\nscript = 'gate.sh'\n" for name in GATES))
    for words in (["init", "-q"], ["add", "--intent-to-add", "."]):
        subprocess.run(["git", *words], cwd=folder, check=True)
    return folder


def receipts(root, files, rounds):
    workspace, receipt = make_workspace(root / f"tree-{files}", files), root / f"receipt-{files}.json"
    print(f"\na tree of {files:,} files, {files * 8 / 1024:.0f} MiB")
    with Session(open_policy(str(workspace)), standby=False) as session:

        def digest():
            found = tree.survey(session.policy, tree.Meter())
            assert len(found.files) == files + 3
            return found.digest()

        measure("the digest, in process", digest, rounds)
    command(workspace, "check", "--receipt", receipt)()
    measure("gaterunner verify RECEIPT", command(workspace, "verify", receipt), rounds)
    return workspace


def lengthen(ledger, rows):
    """Repeat the latest check on ever new trees, each checked twice. A tenth of the runs fail, so all are flaky."""
    chance = random.Random(0)
    with closing(sqlite3.connect(ledger)) as db, db:
        query = f"SELECT {', '.join(COLUMNS)} FROM rows ORDER BY seq DESC LIMIT {2 * len(GATES)}"
        model = [dict(zip(COLUMNS, row, strict=True)) for row in db.execute(query)][::-1]
        last, digest = db.execute("SELECT seq, hash FROM head").fetchone()
        for seq in range(last + 1, rows + 1):
            check, place = divmod(seq - last - 1, len(model))
            row = model[place] | {"seq": seq, "run_id": f"{model[place]['run_id']}-{check}"}
            row["tree"] = random.Random(check // 2).randbytes(32).hex()
            if row["kind"] == "end":
                row |= {"status": "failed" if chance.random() < 0.1 else "passed", "duration_s": chance.random()}
            digest = link(digest, list(row.values()))
            db.execute(f"INSERT INTO rows VALUES ({'?, ' * len(row)}?)", [*row.values(), digest])
            db.execute("UPDATE head SET seq = ?, hash = ?", (seq, digest))


def history(workspace, ledger, rows, rounds):
    lengthen(ledger, rows)
    print(f"\na ledger of {rows:,} rows, {ledger.stat().st_size >> 20} MiB")
    for words in ("log", "log --gate unit", "log --status unfinished", "verify"):
        measure(f"gaterunner {words}", command(workspace, *words.split()), rounds)
    receipt = workspace.parent / "latest.json"
    command(workspace, "check", "--receipt", receipt)()
    measure("gaterunner verify RECEIPT", command(workspace, "verify", receipt), rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    chosen = parser.parse_args()
    compileall.compile_dir(Path(gaterunner.__file__).parent, quiet=1)
    print(f"medians of {chosen.rounds} rounds, with a warm page cache")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        os.environ["XDG_STATE_HOME"] = str(root / "state")
        measure("gaterunner --version", command(root, "--version"), chosen.rounds)
        workspaces = [receipts(root, files, chosen.rounds) for files in sorted({200, chosen.files}, reverse=True)]
        history(workspaces[-1], root / "state/gaterunner" / FILE_NAME, chosen.rows, chosen.rounds)


if __name__ == "__main__":
    main()
