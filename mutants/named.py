"""Run the named mutants, each on its own copy of the project. Usage: named.py [WORD OF A NAME]...

They are for what mutmut cannot reach. An edit, in edits/, takes one protection away: its `old` text must occur
exactly once in its `file`. A mutant, in named/, applies some `edits`. Then every one of its `probes` must report
`breached`, or its `test` must fail. Where two layers guard one thing, a mutant removes both.
Every probe is named at least once.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def tables(folder):
    return [tomllib.loads(file.read_text()) for file in sorted((ROOT / folder).glob("*.toml"))]


EDITS = {name: edit for table in tables("mutants/edits") for name, edit in table.items()}
MUTANTS = {name: mutant for table in tables("mutants/named") for name, mutant in table.items()}
PROBES = {row["name"]: row for table in tables("probes") for row in table["probe"]}
# A mutant that cannot run a gate at all would fail any test, and prove nothing about the one that it names.
IS_ALIVE = """
import gaterunner, gaterunner.cli.commands.run, gaterunner.kernel.launcher.forkserver
for runner in ("bwrap", "landlock"):
    assert gaterunner.run("probes/read.sh", ["pyproject.toml"], workspace=".", runner=runner).status == "passed"
"""


class Problem(Exception):
    pass


def python(copy, *words):
    env = os.environ | {"PYTHONPATH": str(copy), "XDG_STATE_HOME": f"{copy}.state", "TMPDIR": str(copy.parent)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    argv = [sys.executable, *words]
    return subprocess.run(argv, cwd=copy, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def verdicts(copy, runner, mode, names):
    done = python(copy, "-m", "gaterunner", "probe", "--json", "--runner", runner, "--mode", mode, *names)
    report = json.loads(done.stdout or "{}")
    found = {entry["name"]: entry["verdict"] for entry in report.get("probes", ())}
    if found.keys() != set(names) or done.returncode != ("breached" in found.values()):
        raise Problem(f"probe exited {done.returncode}, having said: {done.stdout}{done.stderr}")
    return found


def pytest(copy, *tests):
    return python(copy, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-p", "no:xdist", "-p", "no:cov", *tests)


def control(clean, mutants):
    lanes = {}
    for mutant in mutants:
        if "probes" in mutant:
            lanes.setdefault((mutant["runner"], mutant["mode"]), set()).update(mutant["probes"])
    for lane, names in lanes.items():
        if unheld := {name: verdict for name, verdict in verdicts(clean, *lane, names).items() if verdict != "held"}:
            raise Problem(f"{lane}: {unheld}")
    tests = {mutant["test"] for mutant in mutants if "test" in mutant}
    if tests and (done := pytest(clean, *tests)).returncode:
        raise Problem(done.stdout + done.stderr)


def mutate(copy, names):
    for name in names:
        file, old, new = (EDITS[name][key] for key in ("file", "old", "new"))
        text = (copy / file).read_text()
        if text.count(old) != 1:
            raise Problem(f"the edit {name} no longer applies: its text occurs {text.count(old)} times in {file}")
        (copy / file).write_text(text.replace(old, new))


def kill(copy, mutant):
    mutate(copy, mutant["edits"])
    if "probes" in mutant:
        found = verdicts(copy, mutant["runner"], mutant["mode"], mutant["probes"])
        if set(found.values()) != {"breached"}:
            raise Problem(f"it survived: {found}")
        return
    if (done := python(copy, "-c", IS_ALIVE)).returncode:
        raise Problem(f"it cannot run a gate: {done.stderr}")
    done = pytest(copy, mutant["test"])
    if done.returncode != 1 or "1 failed" not in done.stdout or "ImportError" in done.stdout:
        raise Problem(f"its test did not fail as a test should:\n{done.stdout}")


def attempt(clean, name):
    copy = Path(tempfile.mkdtemp(dir=clean.parent))
    shutil.copytree(clean, copy, symlinks=True, dirs_exist_ok=True)
    try:
        kill(copy, MUTANTS[name])
    except Problem as problem:
        print(f"NOT KILLED  {name}: {problem}", flush=True)
        return False
    print(f"killed      {name}", flush=True)
    return True


def main(words):
    if unseen := PROBES.keys() - {name for mutant in MUTANTS.values() for name in mutant.get("probes", ())}:
        return f"no mutant breaches these probes: {', '.join(sorted(unseen))}"
    machine = os.uname().machine
    foreign = {name for name, row in PROBES.items() if row.get("machine", machine) != machine}
    names = [name for name in MUTANTS if foreign.isdisjoint(MUTANTS[name].get("probes", ()))]
    names = [name for name in names if any(word in name for word in words or [""])]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # short, as it serves as TMPDIR
        clean = Path(folder, "clean")
        for part in ("gaterunner", "policy", "probes", "tests", "docs"):
            shutil.copytree(ROOT / part, clean / part, symlinks=True, ignore=shutil.ignore_patterns("node_modules"))
        shutil.copy(ROOT / "pyproject.toml", clean)
        try:
            control(clean, [MUTANTS[name] for name in names])
        except Problem as problem:
            return f"the unmutated control does not pass: {problem}"
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            killed = sum(pool.map(lambda name: attempt(clean, name), names))
    print(f"named mutants: {killed}/{len(names)} killed")
    return 0 if names and killed == len(names) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
