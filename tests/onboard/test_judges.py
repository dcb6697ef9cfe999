"""`init` guards every file that decides a gate, and no source."""

import json

import pytest

from gaterunner.onboard import starter
from gaterunner.onboard.project import Project
from gaterunner.policy import globs


def package(**scripts):
    return json.dumps({"scripts": scripts})


# The project's files; paths that must be judges, whether or not they exist; and paths that must not.
CASES = {
    "ruff, below": ({"ruff.toml": "", "a/b.py": ""}, "a/pyproject.toml new/ruff.toml .ignore a/.ignore", ".gitignore"),
    "ruff, above": ({"p/a/pyproject.toml": "[tool.ruff]"}, "ruff.toml p/.ignore pyproject.toml", "q/ruff.toml"),
    "what ruff extends": ({"ruff.toml": 'extend = "conf/base.toml"', "conf/base.toml": ""}, "conf/base.toml", ""),
    "settings that are a test's data": (
        {"ruff.toml": "", "src/a.py": "", "tests/data/pyproject.toml": ""},
        "pyproject.toml src/a/pyproject.toml",
        "tests/data/new/pyproject.toml",
    ),
    "mypy's plugin": ({"mypy.ini": "[mypy]\nplugins = a.py, b", "a.py": "", "c.py": ""}, "a.py", "c.py"),
    "pytest": (
        {"p/setup.py": "", "p/a/test_a.py": "", "p/tox.ini": "[testenv]\ncommands = pytest a"},
        "pytest.ini tox.ini p/a/b/pytest.ini p/a/setup.cfg",
        "p/a/b.py",
    ),
    "eslint": (
        {"package.json": package(lint="eslint --ignore-path .lintignore ."), ".lintignore": "", "src/a.js": ""}
        | {".eslintrc.yml": "extends: ./strict.yml", "strict.yml": ""},
        ".lintignore strict.yml src/package.json src/a/.eslintrc",
        "dist/package.json src/a.js",
    ),
    "eslint, told to obey git": (
        {"package.json": package(lint="eslint --ignore-path .gitignore ."), ".gitignore": "", ".eslintrc": ""},
        ".eslintignore",
        ".gitignore",
    ),
    "what settings import": (
        {"package.json": "{}", "eslint.config.js": "import a from './base.config.js'\nimport b from './lib/rule'"}
        | {"base.config.js": "require('./tools/more')", "tools/more.js": "", "lib/rule.js": ""},
        "base.config.js tools/more.js",
        "lib/rule.js",
    ),
    "a member that holds settings": (
        {"package.json": '{"workspaces": ["p/*"]}', "p/a/package.json": "{}", "p/a/a.ts": ""}
        | {"p/a/tsconfig.json": '{"extends": ["@our/config/base.json", "../../strict"]}', "strict.json": ""}
        | {"p/c/package.json": '{"name": "@our/config"}', "p/c/base.json": ""},
        "p/c/base.json strict.json",
        "p/a/a.ts",
    ),
    "prettier": ({"package.json": package(lint="prettier -c .")}, "a/.prettierrc .editorconfig .prettierignore", ""),
    "a path in other settings": (
        {"package.json": '{"scripts": {"test": "jest"}, "a": {"path": "a.js"}}', "a.js": ""},
        "",
        "a.js",
    ),
    "Go": ({"go.mod": "", "a.go": ""}, "pkg/go.mod go.work", "go.sum"),
    "cargo, above": ({"r/Cargo.toml": "[package]", "r/clippy.toml": ""}, ".cargo/config.toml r/a/clippy.toml", ""),
    "what a Makefile includes": (
        {"Makefile": "D = conf\ninclude $(D)/a.inc $(wildcard rules/*)\n-include local built $(O:.o=.d) .env $(X)/*\n"}
        | {"conf/a.inc": "include conf/b.inc\ntest: run\nrun:\n\t@sh go.sh", "go.sh": "", ".gitignore": "built"},
        "conf/a.inc conf/b.inc rules/new local go.sh",
        "built a.d .env a.c",
    ),
    "another Makefile": (
        {"Makefile": "test:\n\t$(MAKE) -C lib check\n", "lib/Makefile": "include list", "lib/a.c": ""},
        "lib/Makefile lib/GNUmakefile lib/list",
        "lib/a.c",
    ),
    "a checker that make runs": ({"Makefile": "L = shellcheck\nlint:\n\t$(L) *.sh\n"}, "a/.shellcheckrc", ""),
    "a checker that a script runs": ({"package.json": package(lint="biome ci")}, "a/biome.json", ".jshintrc"),
    "a Makefile made of itself": (
        {"Makefile": "A = " + "$(A)" * 200 + "\ninclude Makefile\ntest: test\n\t$(A)"},
        "",
        "a",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_what_decides_a_gate_is_a_judge(box, name):
    files, guarded, free = CASES[name]
    for file, text in files.items():
        box.write(file, text)
    judges = starter.propose(Project.scan(str(box.workspace))).judges
    found = [path for path in f"{guarded} {free}".split() if any(globs.covers(judge, path) for judge in judges)]
    assert found == guarded.split()
