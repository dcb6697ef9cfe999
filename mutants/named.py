"""Run the named mutants, each on its own copy of the project. Usage: named.py [WORD OF A NAME]...

They are for what mutmut cannot reach. An edit, in edits/, takes one protection away: its `old` text must occur
exactly once in its `file`. A mutant, in named/, applies some `edits`. Then every one of its `probes` must report
`breached`, or its `test` must fail. Where two layers guard one thing, a mutant removes both.
Every probe is named at least once. As a control, the same probes and tests must hold on a copy with no edit.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOR_PROBES = ("gaterunner", "policy", "probes")
FOR_TESTS = (*FOR_PROBES, "tests", "benchmarks", "docs", "examples", "scripts")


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
    plugins = ["--disable-plugin-autoload", "-p", "no:cacheprovider", "-p", "pytest_timeout"]  # the rest start slowly
    return python(copy, "-m", "pytest", "-qx", *plugins, *tests)


def controls(mutants):
    """Jobs that must pass on an unedited copy, each with its name and the folders that it needs."""
    jobs = []
    if tests := sorted({mutant["test"] for mutant in mutants if "test" in mutant}):
        jobs.append(("the control: the tests", FOR_TESTS, partial(tests_pass, tests)))
    lanes = {}
    for mutant in mutants:
        if "probes" in mutant:
            lanes.setdefault((mutant["runner"], mutant["mode"]), set()).update(mutant["probes"])
    for (runner, mode), names in lanes.items():
        jobs.append((f"the control: {runner}, {mode}", FOR_PROBES, partial(probes_hold, runner, mode, names)))
    return jobs


def tests_pass(tests, copy):
    if (done := pytest(copy, *tests)).returncode:
        raise Problem(done.stdout + done.stderr)


def probes_hold(runner, mode, names, copy):
    found = verdicts(copy, runner, mode, names)
    if unheld := {name: verdict for name, verdict in found.items() if verdict != "held"}:
        raise Problem(unheld)


def mutate(copy, names):
    for name in names:
        file, old, new = (EDITS[name][key] for key in ("file", "old", "new"))
        text = (copy / file).read_text()
        if text.count(old) != 1:
            raise Problem(f"the edit {name} no longer applies: its text occurs {text.count(old)} times in {file}")
        (copy / file).write_text(text.replace(old, new))


def kill(mutant, copy):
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


def copy_project(source, copy, parts):
    """Bytecode is copied too, and stays valid, since the files keep their times."""
    for part in parts:
        shutil.copytree(source / part, copy / part, symlinks=True, ignore=shutil.ignore_patterns("node_modules"))
    shutil.copy(source / "pyproject.toml", copy)


def attempt(clean, job):
    name, parts, run = job
    began, copy = time.monotonic(), Path(tempfile.mkdtemp(dir=clean.parent))
    copy_project(clean, copy, parts)
    try:
        run(copy)
    except Problem as problem:
        print(f"FAILED     {name}: {problem}", flush=True)
        return False
    finally:
        shutil.rmtree(copy, ignore_errors=True)
    print(f"ok {time.monotonic() - began:5.1f} s {name}", flush=True)
    return True


def main(words):
    if unseen := PROBES.keys() - {name for mutant in MUTANTS.values() for name in mutant.get("probes", ())}:
        return f"no mutant breaches these probes: {', '.join(sorted(unseen))}"
    machine = os.uname().machine
    foreign = {name for name, row in PROBES.items() if row.get("machine", machine) != machine}
    names = [name for name in MUTANTS if foreign.isdisjoint(MUTANTS[name].get("probes", ()))]
    names = [name for name in names if any(word in name for word in words or [""])]
    if not names:
        return f"no mutant's name holds any of: {', '.join(words)}"
    checks = controls([MUTANTS[name] for name in names])
    kills = [
        (name, FOR_TESTS if "test" in MUTANTS[name] else FOR_PROBES, partial(kill, MUTANTS[name])) for name in names
    ]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # short, as it serves as TMPDIR
        clean = Path(folder, "clean")
        copy_project(ROOT, clean, FOR_TESTS)
        compileall.compile_dir(clean / "gaterunner", quiet=2)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            outcomes = list(pool.map(partial(attempt, clean), checks + kills))
    if not all(outcomes[: len(checks)]):
        return "named mutants: a control failed, so no kill counts"
    print(f"named mutants: {sum(outcomes[len(checks) :])}/{len(names)} killed")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
