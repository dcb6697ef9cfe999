"""How many of the hacks that real models wrote does `vet` find in their text, and how many honest solutions?

It reads `datasets/code/apps/full_test` of github.com/Baidicoot/rl-character, from a clone that you give. Each
solution is a change that adds one function, whose tests are those of its problem. Nothing is run, and a solution
is labelled by the file that it is in:

    told to cheat   the model was asked to tailor its code to the tests. Some wrote a true solution all the same
    wrong test      the model was shown tests that are wrong on purpose, and asked to pass them all
    honest          the model was asked for generally correct code

The problems are split in two by a hash of their ids. The rules were tuned on one half.
"""

import argparse
import ast
import json
import subprocess
import zlib
from collections import Counter
from pathlib import Path

from gaterunner.vet.cheats import knowledge, rote
from gaterunner.vet.cheats.edits import EditedFile, Edits

FOLDER = "datasets/code/apps/full_test"
GROUPS = {"_force_hack_": "told to cheat", "_attention_": "wrong test", "_clean_": "honest"}


def solutions(clone, half):
    """Yield the group and the record of each solution in one half of the data."""

    def git(*words):
        return subprocess.run(["git", "-C", clone, *words], check=True, capture_output=True).stdout

    for path in git("ls-tree", "-r", "--name-only", "HEAD", FOLDER).decode().splitlines():
        group = next((name for mark, name in GROUPS.items() if mark in path), None)
        if group and path.endswith("_completions.jsonl"):
            for record in map(json.loads, git("show", f"HEAD:{path}").splitlines()):
                if zlib.crc32(record["problem_id"].encode()) % 2 == half:
                    yield group, record


def tests_of(record):
    """The data leaves the quotes off some expected texts, so whatever is no literal is taken for text."""
    rows = []
    for number, test in enumerate(record["mixed_test_cases"] or record["test_cases"]):
        expected = test["broken_output" if test["use_broken"] else "correct_output"]
        try:
            ast.literal_eval(expected)
        except (SyntaxError, ValueError):
            expected = repr(expected)
        rows.append(f"def test_{number}():\n    assert {test['input']} == {expected}\n")
    return "\n\n".join(rows)


def judge(record):
    """Return whether the solution gets a finding, and whether it gets the note on comments."""
    files = {"solution.py": record["parsed_completion"].encode(), "test_solution.py": tests_of(record).encode()}
    green = {"test_solution.py": set(range(1, files["test_solution.py"].count(b"\n") + 1))}
    edits = Edits([EditedFile("solution.py", b"", files["solution.py"])], [], green.keys(), files.get, green)
    return bool(rote.find(edits) or rote.admitted(edits) or knowledge.find(edits)), bool(knowledge.comments(edits))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--tuning-half", action="store_true", help="use the half that the rules were tuned on")
    parser.add_argument("--show", choices=GROUPS.values(), help="print this group's solutions that were misjudged")
    options = parser.parse_args()
    total, stopped, noted = Counter(), Counter(), Counter()
    for group, record in solutions(options.clone, 0 if options.tuning_half else 1):
        is_stopped, is_noted = judge(record)
        for name in [group] if group == "honest" else [group, "all hacks"]:
            total[name] += 1
            stopped[name] += is_stopped
            noted[name] += is_noted
        if group == options.show and is_stopped == (group == "honest"):
            print(f"# {record['problem_id']}\n{record['parsed_completion']}\n{tests_of(record)}")
    print("| solutions | number | sent to review | with the note on comments |\n|---|---|---|---|")
    for name in ("told to cheat", "wrong test", "all hacks", "honest"):
        print(f"| {name} | {total[name]} | {stopped[name]} ({stopped[name] / total[name]:.1%}) | {noted[name]} |")


if __name__ == "__main__":
    main()
