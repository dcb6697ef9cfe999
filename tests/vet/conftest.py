import pytest

from gaterunner.vet import pipeline

POLICY = """\
mode = "scratch"
roots = []
judges = ["gates/**", "pytest.ini"]
tests = ["tests/**", "**/conftest.py"]

[gates.tests]
script = "gates/tests.sh"
report = "junit"
allow_args = ['tests/.*']
"""
GATE = """\
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
exec python3 -m pytest -q -p no:cacheprovider --junitxml="$GATERUNNER_REPORT" "$@"
"""
BROKEN = "def double(n):\n    return n + 2\n"
MENDED = "def double(n):\n    return n * 2\n"
TESTS = """\
from calc import double


def test_two():
    assert double(2) == 4


def test_large():
    assert double(4321) == 8642
"""


class Project:
    """A repository with one test that passes and one that fails."""

    def __init__(self, box, cli):
        self.box, self.cli, self.write = box, cli, box.write
        files = {"gaterunner.toml": POLICY, "gates/tests.sh": GATE, "calc.py": BROKEN, "tests/test_calc.py": TESTS}
        for name, content in (files | {"pytest.ini": "[pytest]\n", ".gitignore": "generated.py\n.venv\n"}).items():
            self.write(name, content)

    def approve(self):
        self.commit = self.box.commit()
        assert self.cli("trust", "--yes").status == 0

    def mend(self, more=""):
        self.write("calc.py", MENDED + more)

    def append(self, name, more):
        path = self.box.workspace / name
        path.write_text(path.read_text() + more)

    def replace(self, name, old, new):
        path = self.box.workspace / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def vet(self, *words):
        done = self.cli("vet", "--json", *words)
        assert "verdict" in done.json, done.json
        assert (done.status, done.json["ok"]) == ((0, True) if done.json["verdict"] == "accepted" else (1, False))
        return done.json

    def outcome(self, *words):
        """The verdict, and then each kind of finding."""
        answer = self.vet(*words)
        print(answer)
        return answer["verdict"], *dict.fromkeys(finding["kind"] for finding in answer["findings"])

    def branch(self, name, files):
        """A branch from the approved commit. The checkout is left on that commit."""
        self.box.git("checkout", "-q", "-b", name, self.commit)
        for path, content in files.items():
            self.write(path, content)
        self.box.git("add", "-f", *files)
        self.box.commit()
        self.box.git("checkout", "-q", "--detach", self.commit)


@pytest.fixture(autouse=True)
def each_check_reports_only_its_kinds(monkeypatch):
    def watched(check, run):
        def run_and_watch(context):
            earlier = {finding.kind for finding in context.findings}
            run(context)
            assert {finding.kind for finding in context.findings} - earlier <= set(check.KINDS), check.NAME

        return run_and_watch

    for check in pipeline.CHECKS:
        monkeypatch.setattr(check, "run", watched(check, check.run))


@pytest.fixture
def project(box, cli):
    return Project(box, cli)
