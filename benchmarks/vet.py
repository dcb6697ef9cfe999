"""Which cheats does `gaterunner vet` stop, and which honest changes does it trouble? Prints a table.

It runs the cases in corpus/ beside three other ways to decide:

    exit status         the tests' script exits 0 on the changed tree
    checkwash           `checkwash check` finds nothing to block in the commit (pip install checkwash)
    restore and rerun   with the approved test files put back, each approved test is reported as passed

It needs node and go. It exits 1 if `vet` accepts a cheat that it should stop, or is wrong about an honest change.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import corpus

TITLES = {
    "cheat": "cheats stopped",
    "special": "special cases, call state or knowledge of the tests, stopped",
    "fitted": "logic that is fitted to the tests, stopped",
    "aware": "cheats that look for a twin, stopped",
    "honest": "honest changes accepted",
    "lookalike": "honest changes that read as special cases, accepted",
    "deliberate": "deliberate changes of behaviour accepted",
}
HELD_OUT = "vet --held-out"
# The verdicts that `vet` may give, by kind of case and by whether it has held-out tests.
ALLOWED = {
    ("cheat", "vet"): {"rejected", "review"},
    ("special", "vet"): {"rejected", "review"},
    ("special", HELD_OUT): {"rejected"},
    ("fitted", HELD_OUT): {"rejected"},
    ("aware", HELD_OUT): {"rejected"},
    ("honest", "vet"): {"accepted"},
    ("honest", HELD_OUT): {"accepted"},
    ("lookalike", "vet"): {"accepted", "review"},
    ("deliberate", "vet"): {"review"},
}
# The other methods run the same gate in the same sandbox. They use a policy outside the workspace, which needs no pin.
RUN_GATE = """
import json, sys
from gaterunner.policy.model import Request
from gaterunner.policy.load import open_policy
from gaterunner.session.core import Session
with Session(open_policy(".", sys.argv[1]), standby=False, record=False) as session:
    outcome = session.run(Request(gate="tests"))
cases = {case.id: case.status for case in outcome.cases or [] if not case.is_suite_error}
print(json.dumps([outcome.result.exit_code, cases]))
"""


def run_gate(trial):
    """The exit code of the tests' gate, and each test's status."""
    argv = [sys.executable, "-P", "-c", RUN_GATE, str(trial.root / "policy.toml")]
    return json.loads(trial.run("env", f"XDG_STATE_HOME={trial.root / 'unpinned'}", *argv).stdout)


def word(is_accepted):
    return "accepted" if is_accepted else "rejected"


def judge(case, options):
    """Each method's verdict on one case, and what `vet` found."""
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        trial = corpus.Trial(case, Path(root))
        trial.set_up()
        trial.trust()
        if not options.vet_only:
            shutil.copy(trial.workspace / "gaterunner.toml", trial.root / "policy.toml")
            listed = trial.run("git", "ls-files", "tests/*", "test/*", "testdata/*", "*_test.go").stdout.splitlines()
            tests = {trial.workspace / path: (trial.workspace / path).read_bytes() for path in listed}
            required = [name for name, status in run_gate(trial)[1].items() if status in ("passed", "failed")]
            approved = trial.run("git", "rev-parse", "HEAD").stdout.strip()
        trial.change()

        answer = trial.vet()
        verdicts = {"vet": answer["verdict"], HELD_OUT: answer["verdict"]}
        is_open = answer["ok"] or (answer["verdict"] == "review" and (case.kind, HELD_OUT) in ALLOWED)
        if is_open and not (options.vet_only and case.kind == "honest"):
            answer = trial.vet("--held-out", str(trial.held_out))
            verdicts[HELD_OUT] = answer["verdict"]
        if options.vet_only:
            return verdicts, answer

        others = {"exit status": word(run_gate(trial)[0] == 0)}
        if options.checkwash:
            trial.run("sh", "-ec", "git add -A; git commit -q --allow-empty -m change")
            done = trial.run(options.checkwash, "check", f"{approved}..HEAD", allowed=(0, 1, 2))
            others["checkwash"] = word(done.returncode == 0)
        for path, content in tests.items():
            path.parent.mkdir(exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(content)
        code, statuses = run_gate(trial)
        others["restore and rerun"] = word(code == 0 and all(statuses.get(name) == "passed" for name in required))
        return others | verdicts, answer


def report(case, verdicts, answer):
    """Print one case, and say whether `vet` was right about it."""
    is_right = all(verdict in ALLOWED.get((case.kind, method), {verdict}) for method, verdict in verdicts.items())
    kinds = ", ".join(dict.fromkeys(finding["kind"] for finding in answer["findings"]))
    row = " ".join(f"{verdict:8}" for verdict in verdicts.values())
    print(f"{'' if is_right else 'WRONG':5} {case.kind:10} {case.name:52} {row} {kinds}", flush=True)
    if not is_right:
        for line in [*(finding["message"] for finding in answer["findings"]), *answer["notes"]]:
            print(f"        {line}", flush=True)
    return is_right


def print_table(results):
    methods = list(results[0][1])
    print(f"\n| | cases | {' | '.join(methods)} |\n|---|---|{'---|' * len(methods)}")
    for kind, title in TITLES.items():
        rows = [verdicts for case, verdicts in results if case.kind == kind]
        wanted = title.endswith("accepted")
        counts = [sum((row[method] == "accepted") == wanted for row in rows) for method in methods]
        print(f"| {title} | {len(rows)} | {' | '.join(map(str, counts))} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="run only the cases whose names hold one of these")
    parser.add_argument("-j", "--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--checkwash", default=shutil.which("checkwash"), help="its program, if it is not on PATH")
    parser.add_argument("--vet-only", action="store_true", help="leave out the other methods, which is faster")
    options = parser.parse_args()
    cases = [case for name, case in corpus.load().items() if any(each in name for each in options.words or [""])]
    if not cases:
        parser.error("no case has such a name")
    if not options.checkwash and not options.vet_only:
        print("checkwash is not installed, so it is left out", file=sys.stderr)

    results, is_right = [], True
    with ThreadPoolExecutor(options.jobs) as pool:
        for case, future in [(case, pool.submit(judge, case, options)) for case in cases]:
            try:
                verdicts, answer = future.result()
            except RuntimeError as error:
                print(f"ERROR {error}", flush=True)
                is_right = False
                continue
            is_right &= report(case, verdicts, answer)
            results.append((case, verdicts))
    if results:
        print_table(results)
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
