"""The gates that `init` writes, with the real tools. scripts/real-projects does the same with public projects."""

import os
import re
import shutil

import pytest

from harness import REPOSITORY

NODE_MODULES = REPOSITORY / "tests/tools/node_modules"
UNITTEST = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n    def test_b(self): {}\n"
JEST = "test('a', () => {{}});\ntest('b', () => {{ {} }});\n"
CMAKE = "cmake_minimum_required(VERSION 3.10)\nproject(p NONE)\nenable_testing()\nadd_test(a true)\nadd_test(b {})\n"

# The project's other files; the file with tests a and b; and what makes b pass and fail there.
SUITES = {
    "pytest": ({}, "tests/test_a.py", "def test_a(): pass\ndef test_b(): {}\n", "pass", "assert 0"),
    "python3": ({"tests/__init__.py": ""}, "tests/test_a.py", UNITTEST, "pass", "self.fail()"),
    "node": (
        {"package.json": '{"workspaces": ["p"]}', "p/package.json": '{"scripts": {"test": "node --test test/"}}'},
        "p/test/a.test.js",
        "const test = require('node:test');\n" + JEST,
        "",
        "throw Error()",
    ),
    "jest": ({"package.json": '{"scripts": {"test": "jest --bail"}}'}, "a.test.js", JEST, "", "throw Error()"),
    "vitest": ({"package.json": '{"scripts": {"test": "vitest --globals"}}'}, "a.test.js", JEST, "", "throw Error()"),
    "cargo": (
        {"Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n'},
        "src/lib.rs",
        "#[test]\nfn a() {{}}\n#[test]\nfn b() {{ {} }}\n",
        "",
        "panic!()",
    ),
    "cmake": ({}, "CMakeLists.txt", CMAKE, "true", "false"),
}


def make(box, needs, tool, files):
    if tool in ("jest", "vitest", "eslint", "tsc", "prettier"):
        needs(NODE_MODULES.is_dir(), "tests/tools/node_modules")
        (box.workspace / "node_modules").mkdir()
        for entry in NODE_MODULES.iterdir():
            if entry.name == ".bin" or not entry.name.startswith("."):
                (box.workspace / "node_modules" / entry.name).symlink_to(entry)
        os.environ["PATH"] += f":{NODE_MODULES}/.bin"  # which makes it readable; `box` restores PATH
    needs(bool(shutil.which(tool)), tool)
    for name, content in files.items():
        box.write(name, content)


@pytest.mark.parametrize("tool", SUITES)
def test_a_test_gate_counts_catches_its_fault_and_reruns_a_failure_alone(box, cli, needs, tool):
    files, file, source, right, wrong = SUITES[tool]
    make(box, needs, tool, files | {file: source.format(right)})
    cli("init")
    proof = cli("falsify", "--json", "tests").json["gates"]["tests"]
    assert (proof["verdict"], proof["control"]["tests"]["passed"]) == ("proven", 2), proof
    box.write(file, source.format(wrong))
    (failure,) = cli("run", "--json", "--gate", "tests").json["tests"]["failures"]
    alone = cli("run", "--json", "--gate", "tests", "--", "-s", *failure["argv"]).json["tests"]
    assert (alone["passed"], alone["failed"]) == (0, 1)


CHECKERS = {
    "ruff": ("lint", {"ruff.toml": "", "a.py": ""}),
    "mypy": ("types", {"mypy.ini": "[mypy]\nfiles = pkg\n", "pkg/__init__.py": ""}),
    "cargo-clippy": ("lint", SUITES["cargo"][0] | {"clippy.toml": "", "src/lib.rs": ""}),
    "eslint": ("lint", {"package.json": "{}", "eslint.config.js": "module.exports = [{}];", "src/a.js": ""}),
    "tsc": ("types", {"package.json": "{}", "tsconfig.json": '{"include": ["src"]}', "src/a.ts": ""}),
    "prettier": ("format-check", {"package.json": '{\n  "scripts": {\n    "lint": "prettier --check ."\n  }\n}\n'}),
}


@pytest.mark.parametrize("tool", CHECKERS)
def test_a_checker_passes_and_catches_its_fault(box, cli, needs, tool):
    gate, files = CHECKERS[tool]
    make(box, needs, tool, files)
    cli("init")
    done = cli("falsify", "--strict", gate)
    assert done.status == 0, done.out


FIXERS = {
    "ruff": ({"ruff.toml": ""}, "a.py", "a=1", "a = 1\n"),
    "gofmt": ({"go.mod": "module a\n"}, "p/a.go", "package   a", "package a\n"),
    "cargo-fmt": (SUITES["cargo"][0], "src/lib.rs", "fn   a(){}", "fn a() {}\n"),
}


@pytest.mark.parametrize("tool", FIXERS)
def test_a_formatter_rewrites_the_workspace(box, cli, needs, tool):
    files, file, untidy, tidy = FIXERS[tool]
    make(box, needs, tool, files | {file: untidy})
    assert (cli("init").status, cli("trust", "--yes").status, cli("run", "--gate", "format").status) == (0, 0, 0)
    assert (box.workspace / file).read_text() == tidy


def test_a_package_that_is_installed_later_into_an_ignored_venv_trips_nothing(box, cli, needs):
    make(box, needs, "pytest", {"tests/test_a.py": "def test_a(): pass", ".gitignore": "venv\n"})
    assert cli("init").status == 0
    box.write("gates/tests.sh", """echo '<testsuite><testcase name="a"/></testsuite>' > "$GATERUNNER_REPORT" """)
    assert cli("trust", "--yes").status == 0
    box.write("venv/pyvenv.cfg")
    box.write("venv/lib/python3.11/site-packages/numpy/conftest.py")
    result = cli("run", "--json", "--gate", "tests").json
    assert (result["status"], result["tests"]["passed"]) == ("passed", 1)


PYTHON = "def a():\n    return 1\n\n\ndef b():\n    return 2\n"
SCRIPT = "exports.a = () => 1;\nexports.b = () => {\n  return 2;\n};\n"
CALLS_A = "import unittest, calc\nclass A(unittest.TestCase):\n    def test_a(self): calc.a()\n"
# The project, and how the gate names the line that no test reaches.
COVERAGE = {
    "pytest": ({"requirements.txt": "pytest\npytest-cov", "pytest.ini": ""}, r"calc.py .* 6\n"),
    "coverage": ({"requirements.txt": "coverage"}, r"calc.py .* 6\n"),
    "node": (
        {"package.json": '{"scripts": {"test": "node --test"}}', "a.test.js": "require('./calc').a()"},
        r"calc.js .*\| 3",
    ),
}


@pytest.mark.parametrize("tool", COVERAGE)
def test_a_coverage_gate_names_the_lines_that_no_test_reaches(box, cli, needs, tool):
    files, line = COVERAGE[tool]
    sources = {"calc.js": SCRIPT} if tool == "node" else {"calc.py": PYTHON, "test_a.py": CALLS_A}
    make(box, needs, tool, files | sources)
    cli("init")
    done = cli("run", "--gate", "coverage")
    assert (done.status, bool(re.search(line, done.out))) == (0, True), done.out + done.err


@pytest.mark.parametrize(("tool", "printing"), [("cargo", 'println!("{}", 6 * 707)'), ("cmake", "expr 4200 + 42")])
def test_what_a_passing_test_prints_is_shown_only_on_request(box, cli, needs, tool, printing):
    files, file, source, _, _ = SUITES[tool]
    make(box, needs, tool, files | {file: source.format(printing)})
    cli("init")
    printed = ["4242\n" in cli("run", "--gate", "tests", "--", *words).out for words in ([], ["-s"])]
    assert printed == [False, True]
