"""A worker with no shell, in a fresh worktree, under nothing but what `init` wrote and `trust` pinned."""

import shutil

import pytest

from harness import REPOSITORY, Box

PYTHON = {
    "files": {
        "pyproject.toml": '[project]\nname = "calc"\n[tool.ruff]\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n',
        "calc.py": "def add(a, b):\n    return a + b\n",
        "tests/test_add.py": "import calc\n\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n",
        ".gitignore": "__pycache__\n",
    },
    "test": (
        "tests/test_half.py",
        'import pytest\n\nimport calc\n\n\n@pytest.mark.parametrize("number", [3], ids=["an odd one"])\n'
        "def test_half(number):\n    assert calc.half(number) == 1.5\n",
    ),
    "failure": ("tests/test_half.py::test_half[an odd one]", "tests/test_half.py", 8),
    "source": "calc.py",
    "wrong": "\n\ndef half(a):\n    return a // 2\n",
    "untidy": "def half( a ): return a/2\n",
    "tidy": "\n\ndef half(a):\n    return a / 2\n",
}
NODE_HEAD = 'const test = require("node:test");\nconst assert = require("assert");\nconst calc = require("../calc");\n'
NODE = {
    "files": {
        "package.json": '{\n  "scripts": { "test": "node --test" },\n  "devDependencies": { "prettier": "*" }\n}\n',
        ".prettierrc": "{}\n",
        "calc.js": "exports.add = (a, b) => a + b;\n",
        "test/add.test.js": NODE_HEAD + 'test("adds", () => assert.equal(calc.add(1, 2), 3));\n',
        ".gitignore": "node_modules\n",
    },
    "test": ("test/half.test.js", NODE_HEAD + 'test("halves (odd)", () => assert.equal(calc.half(3), 1.5));\n'),
    "failure": ("halves (odd)", "test/half.test.js", 4),
    "source": "calc.js",
    "wrong": "exports.half = (a) => a >> 1;\n",
    "untidy": "exports.half=a=>a/2\n",
    "tidy": "exports.half = (a) => a / 2;\n",
}


@pytest.mark.parametrize("project", [PYTHON, NODE], ids=["pytest", "node:test"])
def test_add_a_failing_test_run_it_alone_fix_format_and_check(box, cli, start_host, runner, needs, project):
    for name, text in project["files"].items():
        box.write(name, text)
    if project is NODE:
        needs("node")
        install_prettier(box, needs)
    else:
        needs("ruff")
    box.commit()
    assert cli("init").status == 0
    box.commit()
    assert cli("trust", "--yes").status == 0
    box.git("worktree", "add", "-q", box.root / "task")
    task, source = Box(box.root, "task"), project["source"]
    host, approved = start_host(task, "--brief", "--runner", runner), project["files"][source]

    task.write(*project["test"])
    task.write(source, approved + project["wrong"])
    tests = host.run(gate="tests")["tests"]
    [failure] = tests["failures"]
    assert (tests["passed"], (failure["id"], failure["file"], failure["line"])) == (1, project["failure"])
    assert "1.5" in failure["message"]

    alone = host.run(gate="tests", argv=failure["argv"])["tests"]
    assert (alone["passed"], alone["failed"]) == (0, 1)

    task.write(source, approved + project["untidy"])
    mended = host.run(gate="tests", argv=failure["argv"])
    assert (mended["status"], mended["tests"]["passed"]) == ("passed", 1)

    formatted = host.call("run_gate", gate="format")
    assert f"kept: modified {source}" in formatted["text"], formatted["text"]
    assert (task.workspace / source).read_text() == approved + project["tidy"]
    assert (box.workspace / source).read_text() == approved

    check = host.call("check")
    report = check["structuredContent"]
    assert report["ok"] and "format" not in report["gates"] and "hints" not in report, check["text"]
    assert report["gates"]["tests"]["tests"]["passed"] == 2
    assert task.cli("verify", "--strict", report["receipt_path"]).returncode == 0

    task.write("gates/tests.sh", "exit 0")
    assert host.run(gate="tests")["code"] == "JUDGE_CHANGED"


def install_prettier(box, needs):
    """In the main checkout only: the worktree must borrow it."""
    package = REPOSITORY / "tests/tools/node_modules/prettier"
    needs(package.is_dir(), "tests/tools/node_modules")
    shutil.copytree(package, box.workspace / "node_modules/prettier")
    (box.workspace / "node_modules/.bin").mkdir()
    (box.workspace / "node_modules/.bin/prettier").symlink_to("../prettier/bin/prettier.cjs")
