"""What `init` makes of a project's files. test_starters.py runs the gates."""

import json

import pytest

from gaterunner.onboard import starter
from gaterunner.onboard.finders.common import row
from gaterunner.onboard.project import Project
from gaterunner.policy import globs
from gaterunner.util import patterns

CASE = "import unittest\nclass A(unittest.TestCase): pass\n"
CMAKE = "project(p C)\noption(P_BUILD_TESTS x OFF)\nenable_testing()\nadd_subdirectory(tests)\n"


def package(test=None, **rest):
    return json.dumps({"scripts": {"test": test} if test else {}} | rest)


def propose(box, files):
    for name, content in files.items():
        box.write(name, content)
    return starter.propose(Project.scan(str(box.workspace)))


# The files, then each gate's tool. A test is marked by a name that starts with "+".
LAYOUTS = {
    "pytest, where its settings say": (
        {"tox.ini": "[pytest]\ntestpaths = testing", "+testing/test_a.py": "", "+testing/helper.py": "", "a.py": ""},
        {"tests": "pytest"},
    ),
    "pytest, beside the source": ({"a/b.py": "", "+a/b_test.py": "def test_b(): pass"}, {"tests": "pytest"}),
    "syrupy": (
        {"+tests/test_a.py": "", "+tests/__snapshots__/test_a.ambr": ""},
        {"tests": "pytest", "snapshots": "pytest-snapshots"},
    ),
    "unittest": ({"+test.py": CASE, "a.py": ""}, {"tests": "unittest"}),
    "unittest, where only CI has pytest": (
        {"+test_a.py": CASE, "tox.ini": "[testenv]\ncommands = pytest", ".venv/lib/python3/site-packages/a.py": ""},
        {"tests": "unittest"},
    ),
    "a Django site": ({"manage.py": "import django", "+app/tests.py": CASE, "app/views.py": ""}, {"tests": "django"}),
    "a Django app": (
        {"+tests/settings.py": "", "+tests/test_settings.py": "INSTALLED_APPS = []", "+tests/tests.py": CASE},
        {"tests": "django"},
    ),
    "a Django app with a script": (
        {"runtests.py": "import django", "+app/tests/test_a.py": CASE, "app/models.py": ""},
        {"tests": "django-script"},
    ),
    "pytest, where tox says": (
        {"tox.ini": "[testenv]\ncommands = pytest --cov a {posargs:checks}", "+checks/test_a.py": "", "a/b.py": ""},
        {"tests": "pytest"},
    ),
    "a package with no tests": (
        {"+tests/test_a.py": "", "site/manage.py": "import django", "b/pyproject.toml": "[tool.pytest]"},
        {"tests": "pytest"},
    ),
    "pytest-django": (
        {"manage.py": "import django", "requirements.txt": "pytest-django", "+app/test_a.py": CASE, "pytest.ini": ""},
        {"tests": "pytest"},
    ),
    "tox": ({"tox.ini": "[testenv]\ncommands = python check.py {posargs}"}, {"tests": "tox"}),
    "Python's checkers": (
        {"pyproject.toml": "[tool.black]\n[tool.ruff]\n[tool.pyright]", ".flake8": "", "mypy.ini": ""},
        {"lint": "ruff", "flake8-lint": "flake8", "types": "mypy", "pyright-types": "pyright", "format": "black"},
    ),
    "basedpyright": ({"pyproject.toml": 'dev = ["basedpyright>1"]\n[tool.pyright]'}, {"types": "basedpyright"}),
    "two Python packages": (
        {"a/pyproject.toml": "", "+a/tests/test_a.py": "", "b/setup.py": "", "+b/test/test_b.py": CASE},
        {"tests-a": "pytest", "tests-b": "unittest"},
    ),
    "pre-commit": ({".pre-commit-config.yaml": ""}, {"pre-commit": "pre-commit"}),
    "jest": (
        {
            "package.json": package("jest"),
            "+src/a.test.js": "",
            "+src/__snapshots__/a.test.js.snap": "",
            "src/a.js": "",
        },
        {"tests": "jest", "snapshots": "jest-snapshots"},
    ),
    "the names that jest collects": (
        {"package.json": package("jest"), "+a/test.js": "", "+a/spec.tsx": "", "+a/test.mts": "", "a/latest.js": ""},
        {"tests": "jest"},
    ),
    "jest, told to collect others": (
        {"package.json": package("jest", jest={"testMatch": ["**/*.test.js"]}), "+a.test.js": "", "spec.ts": ""},
        {"tests": "jest"},
    ),
    "the names that node collects": (
        {
            "package.json": package("node --test"),
            "+a_test.ts": "",
            "+b-test.mts": "",
            "+test-c.ts": "",
            "+test.cts": "",
        },
        {"tests": "node"},
    ),
    "vitest and tsc": (
        {
            "package.json": package("vitest"),
            "tsconfig.json": "{}",
            "+src/a.spec.ts": "",
            "+a.test-d.ts": "",
            "spec.ts": "",
        },
        {"types": "tsc", "tests": "vitest"},
    ),
    "what node preloads": (
        {"package.json": package("node --require ./a --import=./b.mjs --test"), "+a.js": "", "+b.mjs": "", "c.js": ""},
        {"tests": "node"},
    ),
    "a lone file for mocha": ({"package.json": package("mocha test"), "+test.ts": "", "a.ts": ""}, {"tests": "mocha"}),
    "what mocha preloads": (
        {"package.json": package("mocha", mocha={"require": "a.js"}), ".mocharc.yml": "require:\n  - x\n  - b.js"}
        | {"+a.js": "", "+b.js": "", "c.js": ""},
        {"tests": "mocha"},
    ),
    "what jest preloads": (
        {
            "package.json": package("jest --setupFiles a.js", jest={"globalSetup": "<rootDir>/b"}),
            "+a.js": "",
            "+b.ts": "",
        },
        {"tests": "jest"},
    ),
    "what pytest preloads": (
        {"pytest.ini": "[pytest]\naddopts = -p a", "+conftest.py": "pytest_plugins = ['b']", "+a.py": "", "+b.py": ""},
        {"tests": "pytest"},
    ),
    "a lint script that fixes": (
        {"package.json": package(scripts={"lint": "eslint --fix . && prettier --write ."}), ".eslintrc": ""},
        {"lint": "eslint", "format": "prettier"},
    ),
    "scripts that pnpm picks by an expression": (
        {
            "package.json": package(scripts={"test": 'pnpm run "/^t:.*/"', "t:a": "xo", "t:b": "jest", "at:": "mocha"}),
            "+a.test.js": "",
        },
        {"lint": "npm-lint", "tests": "jest"},
    ),
    "scripts that run side by side": (
        {"package.json": package(scripts={"test": "concurrently -g 'npm:t:*'", "t:a": "jest"}), "+a.test.js": ""},
        {"tests": "jest"},
    ),
    "tests that run beside a server": (
        {"package.json": package(scripts={"test": "concurrently -k serve npm:t", "t": "jest"}), "+a.test.js": ""},
        {"tests": "npm-test"},
    ),
    "one file for node:test, under c8": (
        {
            "package.json": package(scripts={"test": "c8 --100 -r lcov -- npm run api", "api": "node -C dev test.js"}),
            "+test.js": "import test from 'node:test'",
        },
        {"tests": "node"},
    ),
    "one file that imports those for node:test": (
        {
            "package.json": package("node test/index.js"),
            "+test/index.js": "import './a.js'",
            "+test/a.js": "import test from 'node:test'",
        },
        {"tests": "node"},
    ),
    "tests at the top, after every package is built": (
        {"package.json": package("npm run build --workspaces && tape test/a.js"), "+test/a.js": ""},
        {"tests": "npm-test"},
    ),
    "a runner of the project's own": (
        {"package.json": package("node test/all.js"), "+test/all.js": "import { run } from 'node:test'"},
        {"tests": "npm-test"},
    ),
    "a linter in the script for tests": (
        {"package.json": package("standard && mocha"), "+test/a.js": ""},
        {"lint": "npm-lint", "tests": "mocha"},
    ),
    "a linter before an unknown runner": (
        {"package.json": package("xo && tape"), "+test/a.js": ""},
        {"lint": "npm-lint", "tests": "npm-test"},
    ),
    "eslint with no settings": ({"package.json": package(scripts={"lint": "eslint ."})}, {}),
    "npm's workspaces": (
        {
            "package.json": package("npm test --workspaces", workspaces=["p/*"]),
            "p/a/package.json": package("node --test"),
            "+p/a/test/a.js": "",
            "p/b/package.json": package("mocha"),
            "+p/b/test/b.js": "",
            "other/package.json": package("jest"),
        },
        {"tests-a": "node", "tests-b": "mocha"},
    ),
    "pnpm's": (
        {
            "package.json": package("pnpm -r test"),
            "pnpm-workspace.yaml": "packages:\n  - 'p/*'\n  - '!p/b'\n",
            "p/a/package.json": package("tape test/*.js"),
            "+p/a/test/a.js": "",
            "p/b/package.json": package("jest"),
        },
        {"tests": "npm-test"},
    ),
    "Go": (
        {"go.mod": "", "a.go": "", "+a_test.go": "", "+testdata/a": "", "v2/go.mod": "", "+v2/a_test.go": ""},
        {"tests": "go", "tests-v2": "go", "format": "gofmt"},
    ),
    "cargo's workspace": (
        {"Cargo.toml": "[workspace]", "a/Cargo.toml": "[package]", "a/src/lib.rs": "", "+a/tests/it.rs": ""},
        {"tests": "cargo", "format": "rustfmt"},
    ),
    "cmake, and not its Makefile": (
        {"CMakeLists.txt": CMAKE, "Makefile": "test:\n", "+tests/CMakeLists.txt": "", "+tests/a.c": "", "a.c": ""},
        {"tests": "cmake"},
    ),
    "Maven": (
        {"pom.xml": "", "+src/test/java/ATest.java": "org.junit", "src/main/java/A.java": ""},
        {"tests": "maven"},
    ),
    "make": (
        {"Makefile": "test:\n\tsh t/a.sh\nlint:\n\tblack .\nfmt:\n\tblack .\n", "+t/a.sh": ""},
        {"tests": "make-test", "format": "make-format"},
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_tools_and_the_tests_are_found_and_no_test_is_left_unguarded(box, cli, name):
    files, tools = LAYOUTS[name]
    found = propose(box, {file.lstrip("+"): text for file, text in files.items()})
    companions = ("files", "coverage", "lint-fix", "migrations")  # test_manual_gates.py has these
    assert {gate: use.tool for gate, use in found.uses.items() if row(use.tool)["gate"] not in companions} == tools
    tests = [file for file in files if any(globs.covers(pattern, file.lstrip("+")) for pattern in found.tests)]
    assert tests == [file for file in files if file.startswith("+")]
    for file in tests:
        assert not any(globs.covers(pattern, file[1:]) for pattern in found.judges)
    assert "look like tests" not in cli("init").out
    with box.session(accept_gaps=()) as session:
        assert list(session.policy.gates) == list(found.gates)


def test_pytest_runs_what_tox_gives_it(box):
    found = propose(box, {name.lstrip("+"): text for name, text in LAYOUTS["pytest, where tox says"][0].items()})
    assert found.uses["tests"].targets == ["checks"]


def test_a_script_that_another_calls_keeps_the_variables_that_it_is_given(box):
    found = propose(box, {"package.json": package(scripts={"test": "cross-env TZ=UTC node --run t", "t": "jest"})})
    assert found.uses["tests"].fill["start"] == "env TZ=UTC jest"


def test_an_unknown_runner_is_started_by_its_script_unless_that_lints_too(box):
    for script, started in (("tape a.js", "npm test"), ("xo && tape a.js && tsd", "tape a.js")):
        assert propose(box, {"package.json": package(script)}).scripts["gates/tests.sh"].endswith(f"\n{started}\n")


@pytest.mark.parametrize(
    ("commands", "options"),
    [
        ("pytest -m 'not network' --ignore tests/e2e -k fast tests", "-m 'not network' --ignore tests/e2e"),
        ("pytest -m 'not slow'\n  pytest -m slow", ""),
    ],
)
def test_pytest_leaves_out_what_the_project_always_does(box, commands, options):
    found = propose(box, {"tox.ini": f"[testenv]\ncommands = {commands}", "tests/test_a.py": ""})
    assert found.uses["tests"].fill["options"] == options


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("tsc --noEmit --skipLibCheck --pretty", "tsc --noEmit --skipLibCheck $"),
        ("vue-tsc -p tsconfig.app.json", "vue-tsc --noEmit -p tsconfig.app.json $"),
        ("tsc -b tsconfig.app.json", "tsc --noEmit -p tsconfig.app.json $"),
        ("tsc --build tsconfig.all.json", "tsc --build --force tsconfig.all.json\n"),
        ("tsc --noEmit --strict a.ts", "tsc --noEmit --strict a.ts $"),
    ],
)
def test_tsc_gets_the_settings_that_the_project_gives_it(box, script, line):
    files = {"tsconfig.json": "{}", "tsconfig.app.json": "{}", "tsconfig.all.json": '{"references": []}', "a.ts": ""}
    found = propose(box, files | {"package.json": package(scripts={"typecheck": script})})
    assert f"exec {line}" in " ".join(found.scripts["gates/types.sh"].split(" ")).replace("  ", " ")


def test_prettier_checks_the_paths_that_the_project_checks(box):
    scripts = {"format": "prettier --write .", "verify": "prettier --check src"}
    uses = propose(box, {"package.json": package(scripts=scripts), "src/a.js": ""}).uses
    assert (uses["format"].targets, uses["format-check"].targets) == (["."], ["src"])


CI = {".github/workflows/ci.yml": "run: make"}
MYPY = {"pyproject.toml": '[dependency-groups]\ndev = ["mypy>=1", "mypy"]\n[tool.mypy]\n'}


@pytest.mark.parametrize(
    ("files", "is_left_out"),
    [
        (MYPY, False),
        (MYPY | CI, True),
        (MYPY | CI | {"Makefile": "all:\n\tmypy .\n"}, False),
        (MYPY | CI | {".pre-commit-config.yaml": "- id: mypy"}, False),
        (CI | {"pyproject.toml": '[tool.mypy]\n[tool.poe.tasks]\ntypes = "mypy src"'}, False),
        (CI | {"package.json": package("tap"), ".eslintrc": ""}, True),
        (CI | {"package.json": package(scripts={"style": "eslint ."}), ".eslintrc": ""}, False),
    ],
)
def test_a_checker_that_a_project_with_ci_never_runs_is_no_part_of_check(box, files, is_left_out):
    for program in (".venv/bin/mypy", "node_modules/.bin/eslint"):
        box.write(program).chmod(0o755)
    found = propose(box, files)
    assert ("manual" in (found.gates.get("types") or found.gates["lint"])) == is_left_out
    assert any("never run" in note for note in found.notes) == is_left_out


def test_a_linter_fixes_first_only_where_the_test_script_has_it_do_so(box):
    for scripts, command in (({"lint": "xo --fix"}, "xo"), ({"test": "xo --fix && mocha"}, "xo --fix")):
        use = propose(box, {"package.json": package(scripts=scripts)}).uses["lint"]
        assert (use.fill["commands"], use.builds) == (command, "--fix" in command)


def test_our_own_files_are_not_held_to_the_projects_style(box):
    files = {"package.json": package(scripts={"lint": "eslint && prettier --check ."}), ".eslintrc": ""}
    for plugins in ([], [".pnpm/eslint-plugin-toml@1.0.0", "prettier-plugin-toml"]):
        found = propose(box, files | {f"node_modules/{name}/index.js": "" for name in plugins})
        for gate in ("lint", "lint-fix", "format-check"):
            assert ("gaterunner.toml" in found.scripts[f"gates/{gate}.sh"]) == bool(plugins)


def test_init_says_if_no_gate_runs_tests(box):
    for files, is_said in (({"ruff.toml": ""}, True), ({"test_a.py": ""}, False)):
        assert any("no gate runs any tests" in note for note in propose(box, files).notes) == is_said


def test_a_suite_may_take_as_long_as_needs_no_trust(box):
    gates = propose(box, {"test_a.py": "", "ruff.toml": ""}).gates
    assert (gates["tests"]["timeout_s"], "timeout_s" in gates["lint"]) == (600, False)


def test_a_fixer_is_manual_brings_no_judge_and_is_never_a_check(box):
    files = {"package.json": package(scripts={"lint": "eslint --fix ."}), ".eslintrc": "", ".prettierrc": ""}
    found = propose(box, files | {".pre-commit-config.yaml": "", "a.js": ""})
    assert "--fix" not in found.scripts["gates/lint.sh"] and "keep" not in found.gates["lint"]
    for name in ("lint-fix", "format", "pre-commit"):
        assert found.gates[name]["manual"] and found.gates[name]["keep"]
    assert not [judge for judge in found.judges if "prettier" in judge or "pre-commit" in judge]


def test_a_tool_that_is_not_installed_is_named_and_no_part_of_check(box, monkeypatch):
    files = {".flake8": "", "go.mod": ""}
    monkeypatch.setenv("PATH", str(box.outside))
    found = propose(box, files)
    assert found.absent == {"lint": "flake8", "tests": "go", "coverage": "go", "format": "gofmt", "files": "git"}
    assert [note.split()[1] for note in found.notes if "not installed" in note] == list(found.absent)
    assert (found.gates["lint"]["manual"], "manual" in found.gates["tests"]) == (True, False)
    assert "deno" in propose(box, {"package.json": package("deno test")}).absent.values()
    box.write(".venv/bin/flake8").chmod(0o755)
    assert "manual" not in propose(box, files).gates["lint"]


def test_only_a_project_with_process_pools_pays_for_a_private_shm(box):
    assert propose(box, {"test_a.py": "import threading"}).private == ["loopback"]
    assert propose(box, {"a.py": "from multiprocessing import Pool"}).private == ["loopback", "shm"]


# What people type, then what would load code or settings.
ARGUMENTS = {
    "pytest": (
        "tests tests/test_a.py::A::test_b[x/../é-1] -k -kadd -x -vv -xvs -m --lf --tb=short -n2",
        "-p -pevil -xpevil -c -cother.ini -o --override-ini=a=b --rootdir=x --confcutdir=x --pyargs --basetemp=x -W",
    ),
    "unittest": ("tests.test_a.A.test_b tests/test_a.py -k -f -v -s", "-sx -t -p --start-directory=x"),
    "django": ("app.tests.A -k --failfast --tag=slow -v -v2", "--settings=x --pythonpath=x --testrunner=x"),
    "node": (
        "test/a.js --test-name-pattern=^a$",
        "-r --require=x --import=x --loader=x --env-file=x --test-reporter=x",
    ),
    "jest": ("src/a.test.js -t --verbose --bail", "-c --config=x --rootDir=x --setupFiles=x --reporters=x --env=x -u"),
    "vitest": ("src -t --reporter=verbose", "-c --config=x --root=x --reporter=./x --environment=x -u --update"),
    "mocha": ("test/a.js -g --grep=a", "-r --require=x --config=x --file=x --reporter=x -n"),
    "go": ("./... ./pkg -run -run=TestA/b -v -count=1 -race", "-exec=x -toolexec=x -overlay=x -modfile=x -ldflags=x"),
    "cargo": ("name --lib --test -p -- --exact --nocapture", "--config=x --manifest-path=x -Z --target-dir=x"),
    "cmake": ("-R ^a$ -E -V -j2", "-S -D -DX=1 --test-dir --preset --build-and-test"),
    "maven": ("-Dtest=A#b -pl core", "-s -f --settings=x -DargLine=x -P exec:java"),
    "ruff": ("src a.py --statistics", "--config=x --isolated --fix --select=E"),
    "flake8": ("src a.py", "--config=x --append-config=x --isolated"),
    "mypy": ("src a.py --pretty", "--config-file=x -c --python-executable=x"),
    "pyright": ("src a.py", "-p --project=x --pythonpath=x"),
    "eslint": ("src a.js --quiet", "-c --config=x --plugin=x --rule=x --fix -f"),
    "prettier": ("src a.js", "--config=x --plugin=x"),
    "black": ("src a.py", "--config=x"),
}


@pytest.mark.parametrize("tool", ARGUMENTS)
def test_a_gate_takes_what_people_type_and_nothing_that_loads_code_or_settings(tool):
    allowed = tuple(starter.allowed(tool))
    typed, loading = (words.split() for words in ARGUMENTS[tool])
    assert patterns.first_unmatched(allowed, typed) is None
    for word in [*loading, "@options", "/etc/x", "../x", ".."]:
        assert patterns.first_unmatched(allowed, [word]) == word


def test_init_and_trust_name_what_is_unguarded(box, cli):
    files = {"go.mod": "", "a_test.go": "", "spec/a_spec.rb": "", "web/.mocharc.yml": "", "vendor/b/b_spec.rb": ""}
    propose(box, files | {".gitignore": "ignored", "ignored/test_c.py": ""})
    for done in (cli("init"), cli("trust", "--yes")):
        tests, settings = (row for row in (done.out + done.err).splitlines() if "unguarded" in row)
        assert ": spec/a_spec.rb; " in tests and ": web/.mocharc.yml; " in settings
    policy = box.workspace / "gaterunner.toml"
    policy.write_text(policy.read_text().replace("tests = [", 'tests = ["spec", "web", '))
    done = cli("trust", "--yes")
    assert "unguarded" not in done.out + done.err


# A file of the project's, and the options and paths that the gate then gives to the checker.
CALLS = [
    ("ruff", "Makefile", "P := a\nP += b\nlint:\n\t@$(BIN)/ruff check --fix $(P) \\\n\t\tc.py", "", "a b c.py"),
    ("ruff", "Makefile", "x:\n\tpip install ruff a\n\truff format b\n\tuv run ruff check .  # a", "", ""),
    ("ruff", "scripts/check", 'export FILES="a b"\n${PREFIX}ruff check $FILES', "", "a b"),
    ("ruff", "noxfile.py", 'session.run(\n    "ruff",\n    "check",\n    "a",\n    *session.posargs)', "", "a"),
    ("ruff", "pyproject.toml", '[tool.hatch.envs.x.scripts]\nlint = ["ruff check {args:b}", "mypy a"]', "", "b"),
    ("ruff", "tox.toml", 'commands = [["ruff", "check", "--config", "c.py", "a"]]', "--config c.py", "a"),
    (
        "flake8",
        "tox.ini",
        "[testenv:x]\ndeps =\n  flake8\ncommands = flake8 --exclude b a/ *.py",
        "--exclude b",
        "a *.py",
    ),
    ("flake8", ".github/workflows/a.yml", "run: |\n flake8 b --exit-zero\n flake8 . --select=E9", "--select=E9", ""),
    ("mypy", "Makefile", "x:\n\tpython -m mypy --strict --install-types -p a | tee b", "--strict", "-p a"),
    ("mypy", "justfile", "x:\n  mypy --python-version $V a ../b $(rm) absent; echo b", "", "a"),
]


@pytest.mark.parametrize(("tool", "file", "text", "options", "targets"), CALLS)
def test_a_checker_gets_the_paths_and_options_that_the_project_gives_it(box, tool, file, text, options, targets):
    files = {"a/a.py": "", "b/b.py": "", "c.py": "", "requirements.txt": tool, ".flake8": "exclude", file: text}
    use = next(use for use in propose(box, files).uses.values() if use.tool == tool)
    assert (use.fill["options"], " ".join(use.targets)) == (options, targets)
    assert use.fault.startswith(targets.removeprefix("-p ")[:1] or ".")
