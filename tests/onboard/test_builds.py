"""The gates that `init` writes test the source as it is, and never an older build or a remembered result."""

import json
import re
import subprocess
import sys

import pytest

from gaterunner.onboard import policy_text, starter
from gaterunner.onboard.project import Project


def make(box, files):
    for name, content in files.items():
        box.write(name, json.dumps(content) if isinstance(content, dict) else content)


def propose(box, files):
    make(box, files)
    return starter.propose(Project.scan(str(box.workspace)))


def member(name, *needs, main="dist/index.js", **scripts):
    return {"name": name, "main": main, "dependencies": dict.fromkeys(needs, "*"), "scripts": scripts}


def alone(test_source, **keys):
    package = member("a", **{"build": "make-a", "test": "node --test"} | keys)
    return {"package.json": package, "test/a.js": test_source}


def workspace(**scripts):
    return {
        "package.json": {"workspaces": ["p/*"], "scripts": scripts},
        "p/app/package.json": member("app", "b", "left-pad", build="make-app", test="node --test"),
        "p/app/test/a.js": "require('../src')",
        "p/b/package.json": member("b", "c", "plain", build="make-b"),
        "p/c/package.json": member("c", "b", build="make-c"),
        "p/plain/package.json": member("plain", main="index.js", build="make-plain"),
        "p/plain/index.js": "",
        "p/unused/package.json": member("unused", build="make-unused"),
    }


# The files; the builds that the test gate runs, in order; and what it removes first.
JAVASCRIPT = {
    "tests of the source": (alone("require('../src/a')"), [], []),
    "tests that lie in the source": (alone("") | {"src/test/a.js": "import a from '..'"}, [], []),
    "tests of the build": (alone("require('../dist/a.js')"), ["a"], ["dist"]),
    "tests of the package": (alone("import a from '..'"), ["a"], ["dist"]),
    "tests of the package by name": (alone("import a from 'a/b'"), ["a"], ["dist"]),
    "tests that are built": (alone("", test="node --test dist/"), ["a"], ["dist"]),
    "a main that is source": (alone("require('..')", main="a.js") | {"a.js": ""}, [], []),
    "a build that git tracks": (alone("require('..')", main="out/a.js") | {"out/a.js": ""}, ["a"], []),
    "a build beside the source": (alone("require('..')", main="a.js") | {".gitignore": "/a.js"}, ["a"], ["a.js"]),
    "a pretest that builds": (alone("require('..')", pretest="npm run build"), ["a"], ["dist"]),
    "a step after the build": (alone("require('..')", postbuild="make-b"), ["a", "b"], ["dist"]),
    "tsc's folder": (alone("", pretest="tsc") | {"tsconfig.json": '{"outDir": "./dist"}'}, [], ["dist"]),
    "a workspace's order": (workspace(), ["c", "b"], ["../b/dist", "../c/dist"]),
    "a top that builds every package": (
        workspace(pretest="pnpm -r build", test="pnpm -r test"),
        ["c", "plain", "b"],
        ["../b/dist", "../c/dist"],
    ),
    "a top that generates": (
        workspace(pretest="make-top", test="make-checks && pnpm -r test"),
        ["top", "c", "b"],
        ["../b/dist", "../c/dist"],
    ),
    "a runner at the top": (workspace(test="jest"), ["c", "b"], ["p/b/dist", "p/c/dist"]),
}


@pytest.mark.parametrize("name", JAVASCRIPT)
def test_a_javascript_gate_builds_what_it_loads_and_nothing_else(box, name):
    files, built, removed = JAVASCRIPT[name]
    found = propose(box, {".gitignore": "dist"} | files)
    assert re.findall(r"make-(\w+)", found.scripts["gates/tests.sh"]) == built
    assert found.uses["tests"].products == removed


def test_a_test_of_the_types_gets_them_built_and_a_plain_linter_does_not(box):
    for linter, built in (("tsd", ["a"]), ("standard", [])):
        found = propose(box, {".gitignore": "dist"} | alone("", test=f"node --test && {linter}"))
        assert re.findall(r"make-(\w+)", found.scripts["gates/lint.sh"]) == built


def test_types_that_the_build_for_the_tests_checks_are_not_checked_again(box):
    files = workspace() | {"p/b/package.json": member("b", "c", build="tsc"), ".gitignore": "dist"}
    for name in ("b", "c"):
        files |= {f"p/{name}/tsconfig.json": "{}", f"p/{name}/a.ts": ""}
    found = propose(box, files)
    assert [name for name in ("types-b", "types-c") if found.uses[name].is_covered] == ["types-b"]
    assert found.gates["types-b"]["manual"] and "p/b/tsconfig*.json" in found.judges


def test_a_build_between_two_runners_belongs_to_the_later_one(box):
    found = propose(box, {".gitignore": "dist"} | alone("", test="node --test && npm run build && mocha && make-docs"))
    first, second = found.uses["tests"], found.uses["mocha-tests"]
    assert (first.products, second.products) == ([], ["dist"])
    assert [re.findall(r"make-\w+", " ".join(use.prepare)) for use in (first, second)] == [[], ["make-a"]]


def test_the_top_of_a_workspace_checks_the_types_if_it_says_so(box):
    files = workspace(typecheck="tsc") | {".gitignore": "dist", "p/b/a.ts": ""}
    found = propose(box, files | {"tsconfig.json": "{}", "p/b/tsconfig.json": "{}"})
    assert (found.uses["types"].is_covered, found.uses["types-b"].is_covered) == (False, True)
    assert re.findall(r"make-(\w+)", found.scripts["gates/types.sh"]) == ["c", "b"]


def test_a_gate_that_builds_never_writes_the_real_workspace_and_its_build_script_is_a_judge(box):
    found = propose(box, {".gitignore": "dist"} | workspace())
    assert 'mode = "scratch"' in policy_text.gate(found, "tests", "workspace-write")
    assert "p/c/package.json" in found.judges


SITE = ".venv/lib/python3.11/site-packages/"


@pytest.mark.parametrize(
    ("files", "note"),
    [
        ({"src/a/__init__.py": "", SITE + "a/__init__.py": ""}, "would test the installed copy of a"),
        ({"setup.py": "setup(ext_modules=[])", "a.c": "", SITE + "a.py": ""}, "you must install setuptools"),
        ({"pyproject.toml": 'build-system.build-backend = "maturin"'}, "cannot build with maturin"),
    ],
)
def test_init_says_when_python_tests_would_not_run_the_source(box, files, note):
    project = {"pyproject.toml": "", "tests/test_a.py": "", ".gitignore": ".venv"}
    assert note not in " ".join(propose(box, project).notes)
    assert note in " ".join(propose(box, files).notes)


def test_python_that_is_compiled_only_on_request_is_built_only_where_it_has_been(box):
    files = {"setup.py": "setup(ext_modules=maybe)", "a/__init__.py": "", "tests/test_a.py": "", ".gitignore": "*.so"}
    assert not propose(box, files).uses["tests"].builds
    assert propose(box, {"a/b.abi3.so": ""}).uses["tests"].builds


def test_django_collects_its_static_files_only_if_its_pages_need_their_manifest(box):
    files = {"manage.py": "import django", "a/tests.py": "TestCase", "a/settings.py": ""}
    assert "collectstatic" not in propose(box, files).scripts["gates/tests.sh"]
    found = propose(box, {"a/settings.py": "BACKEND = 'whitenoise.storage.CompressedManifestStaticFilesStorage'"})
    assert "python3 manage.py collectstatic" in found.scripts["gates/tests.sh"]


def passes(cli):
    return cli("run", "--gate", "tests").status == 0


def test_a_member_is_built_from_its_source_and_a_deleted_file_leaves_no_output(box, cli, needs):
    needs("node")
    make(box, {".gitignore": "dist\nnode_modules", "package.json": {"workspaces": ["p/*"]}})
    make(box, {"p/b/package.json": member("b", build="mkdir -p dist && cp src/* dist"), "p/b/src/other.js": ""})
    make(box, {"p/b/src/index.js": "exports.n = 4", "p/b/dist/index.js": "exports.n = 3"})
    test = "require('node:test')('n', () => require('assert').equal(require('../../b').n, 4))"
    make(box, {"p/a/package.json": member("a", "b", test="node --test"), "p/a/test/a.js": test})
    cli("init")
    assert passes(cli)
    (box.workspace / "p/b/src/index.js").rename(box.workspace / "p/b/dist/index.js")
    assert not passes(cli)


EXTENSION = """\
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "four"};
PyObject *PyInit_fast(void) { return PyModule_Create(&module); }
"""


def test_an_old_extension_module_does_not_stand_in_for_one_that_no_longer_builds(box, cli, needs):
    needs("gcc")
    setup = "from setuptools import *\nsetup(py_modules=[], ext_modules=[Extension('fast', ['fast.c'], optional=True)])"
    test = "import unittest, fast\nclass A(unittest.TestCase):\n    def test_a(self): assert fast.__doc__ == 'four'"
    make(box, {".gitignore": "*.so\nbuild", "setup.py": setup, "fast.c": EXTENSION, "test_a.py": test})
    subprocess.run([sys.executable, "setup.py", "build_ext", "-i"], cwd=box.workspace, check=True, capture_output=True)
    cli("init")
    assert passes(cli)
    box.write("fast.c", "this is not C")
    assert not passes(cli)


CMAKE = """\
cmake_minimum_required(VERSION 3.21)
project(p NONE)
enable_testing()
file(GLOB DATA *.data)
file(COPY ${DATA} DESTINATION .)
add_test(a test -f a.data)
"""


def test_cmake_sees_a_file_that_comes_and_one_that_goes(box, cli, needs):
    needs("cmake")
    make(box, {"CMakeLists.txt": CMAKE, "b.data": ""})
    cli("init")
    verdicts = [passes(cli)]
    data = box.write("a.data")
    verdicts.append(passes(cli))
    data.unlink()
    assert [*verdicts, passes(cli)] == [False, True, False]


def test_no_gate_keeps_verdicts(box):
    package = {"scripts": {"lint": "eslint --cache . && stylelint --cache a.css"}}
    found = propose(box, {"go.mod": "", "ruff.toml": "", "package.json": package, "eslint.config.js": ""})
    assert "go test -json -count=1" in found.scripts["gates/tests.sh"]
    assert "--no-cache" in found.scripts["gates/lint.sh"]
    assert not re.search(r"--cache\s", found.scripts["gates/eslint-lint.sh"] + found.scripts["gates/npm-lint.sh"])


def test_node_is_given_the_tests_in_a_folder_and_never_the_folder(box, cli, needs):
    needs("node")
    test = "require('node:test')('a', () => {})"
    make(box, {"package.json": {"scripts": {"test": "node --test"}}, "a b/c.test.js": test, "a b/d/e_test.cjs": test})
    make(box, {"a b/source.js": "throw Error()", "other.test.js": test})
    cli("init")
    script = box.workspace / "gates/tests.sh"
    script.write_text(script.read_text().replace("exec node", "set -x; exec node"))
    result = cli("run", "--json", "--gate", "tests", "--", "a b").json
    assert (result["status"], result["tests"]["passed"]) == ("passed", 2)
    assert result["stderr"]["text"].endswith("'a b/c.test.js' 'a b/d/e_test.cjs'\n")
