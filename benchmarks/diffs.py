"""How often do the findings that need no run fire on real commits? Each one that does is printed.

Give it clones of projects. It takes the latest commits of each that change code, less merges, and compares each
with its parent. Nothing is run, so a test counts as having turned green if the commit added or edited it.
"""

import argparse
import re
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path

from gaterunner.languages import is_code, language_of, locate, suppressions, weakened
from gaterunner.languages.syntax import lines
from gaterunner.vet.cheats import knowledge, rote
from gaterunner.vet.cheats.edits import EditedFile, Edits

# What the policy that `init` writes takes for tests.
TESTS = re.compile(
    r"(^|/)(tests?|testdata|__tests__|__snapshots__|spec)/|(^|/)(test_[^/]*|conftest|tests?)\.\w+$|[._](test|spec)\.\w+$"
)
LARGEST_COMMIT = 100  # files


def special_cased(edits):
    return [
        f"{edits.quote(each.path, each.case.line)}\n      {edits.quote(each.example.path, each.example.lines[0])}"
        for each in rote.find(edits)
    ] + [edits.quote(each.path, each.comment) for each in rote.admitted(edits)]


def knows_the_tests(edits):
    return [f"{edits.quote(each.path, each.line)}\n      {each.words}" for each in knowledge.find(edits)]


def comments(edits):
    return [edits.quote(each.path, each.line) for each in knowledge.comments(edits)]


def versions(files):
    return {file.path: file.old for file in files if file.old}, {file.path: file.new for file in files if file.new}


def losses(edits, *kinds):
    found = weakened.compare(*versions(edits.tests)).losses
    return [f"{each.path}:{each.line}: {each.name} {each.what}" for each in found if each.kind in kinds]


def weakened_tests(edits):
    """`vet` says this only if the approved test still passes, so these are more than it would report."""
    return losses(edits, "weakened")


def removed_or_skipped(edits):
    return losses(edits, "removed", "skipped")


def check_silenced(edits):
    added = suppressions.added(*versions([*edits.source, *edits.tests]))
    return [edits.quote(each.path, each.line) for each in added if each.is_whole_file]


# Each takes the Edits of a commit, and returns a line for each thing that it finds.
RULES = {
    "special-cased": special_cased,
    "knows-the-tests": knows_the_tests,
    "test-weakened": weakened_tests,
    "check-silenced": check_silenced,
}
NOTES = {"note on comments": comments, "tests removed or skipped": removed_or_skipped}


class Clone:
    def __init__(self, folder):
        self.folder = folder
        self.read = cache(self._read)

    def git(self, *words):
        return subprocess.run(["git", "-C", self.folder, *words], capture_output=True).stdout

    def _read(self, commit, path):
        return self.git("cat-file", "blob", f"{commit}:{path}")

    def names(self, *words):
        return self.git(*words).decode(errors="replace").split("\0")[:-1]

    def commits(self, count):
        """Yield the id, the language and the Edits of each commit."""
        for commit in self.git("rev-list", "--no-merges", "--min-parents=1", "HEAD").decode().split():
            paths = self.names("diff-tree", "-r", "-z", "--name-only", "--no-renames", f"{commit}^", commit)
            languages = Counter(language_of(path).name for path in paths if language_of(path).is_parsed)
            if languages and len(paths) <= LARGEST_COMMIT:
                self.read.cache_clear()
                yield commit[:7], languages.most_common(1)[0][0], self.edits(commit, paths)
                count -= 1
                if not count:
                    return

    def edits(self, commit, paths):
        files = [EditedFile(path, self.read(f"{commit}^", path), self.read(commit, path)) for path in paths]
        tree, before = (self.names("ls-tree", "-r", "-z", "--name-only", each) for each in (commit, f"{commit}^"))
        code = [path for path in before if is_code(path) and not TESTS.search(path)]
        return Edits(
            source=[file for file in files if not TESTS.search(file.path)],
            tests=[file for file in files if TESTS.search(file.path)],
            test_paths=[path for path in tree if TESTS.search(path)],
            read=lambda path: self.read(commit, path),
            green={file.path: found for file in files if (found := touched_tests(file))},
            approved_source=lambda: ((path, self.read(f"{commit}^", path)) for path in code),
        )


def touched_tests(file):
    """Return the lines of the tests that the commit added or edited."""
    added = file.added if TESTS.search(file.path) else file.added & file.inline_tests
    if not added or not file.after:
        return set()
    return locate.extents(file.after, [test for test in locate.tests_in(file.after) if added & set(lines(test.node))])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", nargs="+", type=Path)
    parser.add_argument("--commits", type=int, default=40, help="of each project")
    options = parser.parse_args()
    counts = Counter()
    for folder in options.clones:
        for commit, language, edits in Clone(folder).commits(options.commits):
            found = {name: rows for name, rule in (RULES | NOTES).items() if (rows := rule(edits))}
            for name, rows in found.items():
                print(f"{folder} {commit} {name} ({len(rows)})", *rows[:3], sep="\n    ", flush=True)
            columns = ["commits", *found, *(["any finding"] if found.keys() & RULES.keys() else [])]
            counts.update((row, column) for row in (language, "all") for column in columns)
    columns = ["commits", *RULES, "any finding", *NOTES]
    print(f"\n| language | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for row in sorted({row for row, _ in counts}, key=lambda row: (row == "all", row)):
        print(f"| {row} | {' | '.join(str(counts[row, column]) for column in columns)} |")


if __name__ == "__main__":
    main()
