"""The gates that `init` writes run what the project's own scripts and CI run."""

import json

import pytest

from gaterunner.onboard import starter
from gaterunner.onboard.project import Project

CI = ".github/workflows/ci.yml"
PYTHON = {"a/a.py": "", "b/b.py": "", "tests/test_a.py": "def test_a(): pass", CI: "run: make"}


@pytest.fixture
def checks(box, monkeypatch):
    """Give a function that returns the script of each gate that `check` would run, with every program installed."""
    monkeypatch.setattr("shutil.which", lambda program, path: f"/bin/{program}")

    def propose(files):
        for name, content in files.items():
            box.write(name, content)
        found = starter.propose(Project.scan(str(box.workspace)))
        propose.notes, propose.judges = "\n".join(found.notes), found.judges
        return {name: found.scripts[gate["script"]] for name, gate in found.gates.items() if not gate.get("manual")}

    return propose


@pytest.mark.parametrize(
    ("tool", "call", "gated"),
    [
        ("ruff", "ruff format a --diff", "ruff format --check"),
        ("black", "black --check -l 79 a", "black --check -l 79"),
        ("isort", "isort --check-only --diff a", "isort --check-only"),
    ],
)
def test_a_format_that_the_project_checks_gets_a_gate(checks, tool, call, gated):
    makefile = f"format:\n\t{call.partition(' -')[0]} b\nlint:\n\t{call}\n"
    script = checks(PYTHON | {"requirements.txt": tool, "Makefile": makefile})["format-check"]
    assert gated in script and "targets=(a)" in script


@pytest.mark.parametrize("call", ["black a", "black --diff a", "black --check a || true"])
def test_a_format_that_the_project_does_not_enforce_gets_none(checks, call):
    assert "format-check" not in checks(PYTHON | {"requirements.txt": "black", CI: f"run: {call}"})


def test_a_linter_is_called_as_the_project_checks_and_not_as_it_fixes(checks):
    tasks = '[tool.ruff]\n[tool.poe.tasks]\nformat = "ruff check --select I --fix ."\nlint = "ruff check ."'
    assert "--select" not in checks(PYTHON | {"pyproject.toml": tasks})["lint"]


@pytest.mark.parametrize(
    ("text", "is_run"),
    [
        ('[tool.poe.tasks]\nlint.sequence = [{ cmd = "mypy" }]', True),
        ('[tool.pdm.scripts]\ntypes = "mypy"', True),
        ('[tool.tox.env.types]\ncommands = [["mypy"]]', True),
        ('[dependency-groups]\ndev = ["mypy"]', False),
    ],
)
def test_a_task_that_is_only_a_checkers_name_runs_it(checks, text, is_run):
    assert ("types" in checks(PYTHON | {"pyproject.toml": f"[tool.mypy]\n{text}"})) == is_run


def test_pytest_gets_the_variables_and_exclusions_of_the_projects_test_script(checks):
    text = (
        'export WIDTH=3000\nexport OTHER=$(id)\nMODE=test coverage run -m pytest -m "not network" "$@"\nexport LATE=1'
    )
    script = checks(PYTHON | {"scripts/test.sh": text})["tests"]
    assert "export WIDTH=3000\nexport MODE=test\n" in script and '-m "not network"' in script
    assert "OTHER" not in script and "LATE" not in script


def package(**scripts):
    return json.dumps({"scripts": scripts})


def test_what_the_test_script_runs_after_its_runner_gets_a_gate(checks):
    test = "node prepare.js && c8 mocha && sh scripts/more.sh && c8 report && karma start && xo"
    gates = checks({"package.json": package(test=test), "scripts/more.sh": "", "test/a.js": ""})
    assert gates["check"].endswith("\nnode prepare.js && sh scripts/more.sh\n")
    assert "scripts/more.sh" in checks.judges and "`c8 report`, `karma start`" in checks.notes


def test_a_linter_with_variables_does_not_keep_the_tests_from_running(checks):
    scripts = package(test="cross-env TZ=UTC npm run lint && jest", lint="xo")
    assert "xo" not in checks({"package.json": scripts, "a.test.js": ""})["tests"]


def test_a_linter_gets_a_gate_from_any_script_that_ci_runs(checks):
    scripts = package(test="mocha", posttest="gts lint", verify="xo && npm test", mend="standard --fix", old="jshint")
    gates = checks({"package.json": scripts, "test/a.js": "", CI: "run: npm run verify\nrun: npm run mend"})
    assert gates["lint"].endswith("\ngts lint && xo\n")


def test_init_names_the_checks_of_ci_that_no_gate_runs(checks):
    scripts = {"test": "mocha", "test:ci": "c8 mocha", "test:smoke": "node smoke.js", "test:old": "node old.js"}
    checks({"package.json": package(**scripts), "test/a.js": "", CI: "run: yarn test:ci && yarn test:smoke"})
    assert "test:smoke" in checks.notes and "test:ci" not in checks.notes and "test:old" not in checks.notes


def test_a_members_check_of_formats_is_kept_when_the_top_only_formats(checks):
    top = json.dumps({"workspaces": ["a"], "devDependencies": {"prettier": "3"}})
    assert "format-check" in checks({"package.json": top, "a/package.json": package(style="prettier --check .")})


CASE = "from django.test import TestCase\nclass A(TestCase): pass\n"
SITE = {"manage.py": "import django", "shop/models.py": "", "shop/tests.py": CASE}


def test_a_helper_named_like_a_test_does_not_take_a_site_from_djangos_runner(checks):
    assert "manage.py test" in checks(SITE | {"shop/tests.py": CASE + "def test_helper(a): pass"})["tests"]


def test_django_gets_the_labels_and_exclusions_that_the_project_gives_it(checks):
    call = "run: coverage run manage.py test --parallel 4 --settings other shop --exclude-tag slow"
    script = checks(SITE | {CI: call})["tests"]
    assert "targets=(shop)" in script and "--exclude-tag=slow" in script


def test_django_runs_every_test_if_the_project_runs_them_in_parts(checks):
    calls = "run: python manage.py test shop --exclude-tag slow\nrun: python manage.py test --tag slow"
    script = checks(SITE | {CI: calls})["tests"]
    assert "targets=" not in script and "slow" not in script


def test_missing_migrations_fail_a_gate_only_where_they_fail_the_projects_ci(checks):
    assert "migrations-check" not in checks(SITE | {CI: "run: python manage.py makemigrations"})
    gates = checks(SITE | {CI: "run: python manage.py makemigrations --dry-run --check"})
    assert "makemigrations --noinput --check --dry-run" in gates["migrations-check"]


def test_each_check_of_types_that_ci_runs_gets_a_gate(checks):
    scripts = {"types": "tsc --noEmit", "test:type": "tsc -p b/tsconfig.json", "build": "tsc -p c.json", "test": "jest"}
    files = {"tsconfig.json": "{}", "b/tsconfig.json": "{}", "c.json": "{}", "a.ts": "", "b/b.ts": ""}
    gates = checks(files | {"package.json": package(**scripts), CI: "run: pnpm types; pnpm test:type; pnpm build"})
    assert "-p b/tsconfig.json" in gates["tsc-types"] and "-p" not in gates["types"]
    assert "c.json" not in "".join(gates.values()) and "test:type" not in checks.notes


def test_django_is_not_held_to_labels_that_it_would_find_by_itself(checks):
    assert "targets=" not in checks(SITE | {"shop/__init__.py": "", CI: "run: python manage.py test shop"})["tests"]


def test_an_installed_program_after_the_runner_is_started_without_the_package_manager(checks):
    files = {"package.json": package(test="jest && yarn flow check && yarn pack"), "node_modules/.bin/flow": ""}
    assert checks(files)["check"].endswith("\nflow check && yarn pack\n")


def test_under_plug_and_play_what_follows_the_runner_is_only_named(checks):
    assert "check" not in checks({"package.json": package(test="jest && flow check"), ".pnp.cjs": ""})
    assert "`flow check`" in checks.notes


def test_each_call_of_a_checker_in_the_scripts_gets_a_gate(checks):
    scripts = package(lint="eslint src", test="eslint src && eslint test && tsc --noEmit && tsc -p b --noEmit && jest")
    files = {"tsconfig.json": "{}", "b/tsconfig.json": "{}", "eslint.config.js": "", "src/a.ts": "", "test/a.js": ""}
    gates = checks(files | {"package.json": scripts, "b/b.ts": ""})
    assert set(gates) == {"lint", "eslint-lint", "types", "tsc-types", "tests"}
    assert "targets=(src)" in gates["lint"] and "targets=(test)" in gates["eslint-lint"]
    assert "-p b" in gates["tsc-types"] and "-p" not in gates["types"]


def test_installing_pytest_is_no_call_of_it(checks):
    makefile = "test:\n\tpip install pytest\n\tMODE=test pytest -m 'not network'\n"
    script = checks(PYTHON | {"Makefile": makefile})["tests"]
    assert "export MODE=test" in script and "-m 'not network'" in script


@pytest.mark.parametrize("name", ["HOME", "TMPDIR", "GATERUNNER_REPORT"])
def test_a_variable_that_the_sandbox_sets_is_not_taken_from_the_project(checks, name):
    script = checks(PYTHON | {"Makefile": f"test:\n\t{name}=/elsewhere HOMEPAGE=x pytest\n"})["tests"]
    assert "elsewhere" not in script and "export HOMEPAGE=x" in script
