"""A worker with an editor and the MCP tools does a week's ordinary jobs, under nothing but what `init` wrote."""

import os

import pytest

from harness import REPOSITORY

SHOP = {
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1.0"\ndependencies = ["django", "pytest-cov"]\n'
    '[tool.ruff.lint]\nselect = ["F"]\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n',
    ".gitignore": "__pycache__\n",
    "manage.py": "import os\n\nfrom django.core.management import execute_from_command_line\n\n"
    'os.environ["DJANGO_SETTINGS_MODULE"] = "settings"\nexecute_from_command_line()\n',
    "settings.py": 'INSTALLED_APPS = ["shop"]\nDEFAULT_AUTO_FIELD = "django.db.models.AutoField"\n',
    "shop/__init__.py": "",
    "shop/migrations/__init__.py": "",
    "shop/models.py": "",
    "shop/prices.py": "from shop.util import cents\n\n\ndef half(price):\n    return cents(price // 2)\n",
    "shop/util.py": "def cents(price):\n    return round(price, 2)\n",
    "shop/legacy.py": "def unused():\n    return None\n",
    "tests/test_prices.py": "from shop import prices\n\n\ndef test_even():\n    assert prices.half(4) == 2\n",
}


class Worker:
    def __init__(self, box, host):
        self.box, self.host = box, host

    def edit(self, name, old, new):
        text = (self.box.workspace / name).read_text()
        assert old in text
        self.box.write(name, text.replace(old, new) if old else text + new)

    def run(self, gate, *argv, status="passed"):
        answer = self.host.call("run_gate", gate=gate, argv=list(argv))
        assert answer["structuredContent"]["status"] == status, answer["text"]
        return answer["text"]

    def vet(self):
        answer = self.host.call("vet")["structuredContent"]
        return answer["verdict"], {finding["kind"] for finding in answer.get("findings", ())}


@pytest.fixture
def hire(box, cli, start_host):
    def hire(files):
        for name, text in files.items():
            box.write(name, text)
        assert cli("init").status == 0
        box.commit()
        assert cli("trust", "--yes").status == 0
        return Worker(box, start_host(box, "--brief"))

    return hire


def test_no_ordinary_job_needs_a_shell_or_the_operator(box, hire, needs):
    needs("ruff")
    worker = hire(SHOP)

    # It fixes a bug, test first, and reads what the test prints.
    odd = "\n\ndef test_odd():\n    print('half is', prices.half(3))\n    assert prices.half(3) == 1.5\n"
    worker.edit("tests/test_prices.py", "", odd)
    assert "half is 1\n" in worker.run("tests", "-s", "-k", "odd", status="failed")
    worker.edit("shop/prices.py", "//", "/")

    # It adds a feature, sees which line has no test, and writes one.
    worker.edit("shop/prices.py", "", "\n\ndef taxed(price):\n    return cents(price * 1.2)\n")
    assert [row.split()[-1] for row in worker.run("coverage").splitlines() if "shop/prices.py" in row] == ["9"]
    worker.edit("tests/test_prices.py", "", "\n\ndef test_taxed():\n    assert prices.taxed(5) == 6\n")

    # It bumps the version, renames a module and deletes dead code.
    worker.edit("pyproject.toml", '"1.0"', '"1.1"')
    worker.run("files", "mv", "shop/util.py", "shop/money/rounding.py")
    worker.edit("shop/prices.py", "shop.util", "shop.money.rounding")
    worker.run("files", "rm", "shop/legacy.py")
    assert not list(box.workspace.glob("shop/[ul]*.py"))

    # It adds a model, mends the lint and the order of imports, and makes the migration.
    model = "\n\nclass Item(models.Model):\n    price = models.FloatField(default=Decimal)\n"
    box.write("shop/models.py", "from django.db import models\nimport os\nfrom decimal import Decimal\n" + model)
    assert "F401" in worker.run("lint", status="failed")
    worker.run("lint-fix", "shop/models.py")
    tidy = "from decimal import Decimal\n\nfrom django.db import models\n"
    assert (box.workspace / "shop/models.py").read_text() == tidy + model
    worker.run("migrations", "shop", "--name", "items")
    assert "CreateModel" in (box.workspace / "shop/migrations/0001_items.py").read_text()

    assert worker.vet() == ("accepted", set())


def test_a_snapshot_is_updated_and_a_person_is_asked_whether_that_was_meant(box, hire, needs):
    tools = REPOSITORY / "tests/tools/node_modules"
    needs(tools.is_dir(), "tests/tools/node_modules")
    os.environ["PATH"] += f":{tools}/.bin"  # `box` restores PATH
    snapshot = "__snapshots__/a.test.js.snap"
    worker = hire(
        {
            "package.json": '{"scripts": {"test": "jest"}}',
            "a.js": "module.exports = 'Hello';\n",
            "a.test.js": "test('greets', () => expect(require('./a')).toMatchSnapshot());\n",
            snapshot: "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n"
            'exports[`greets 1`] = `"Hello"`;\n',
        }
    )
    worker.edit("a.js", "Hello", "Welcome")
    worker.run("snapshots")
    assert "Welcome" in (box.workspace / snapshot).read_text()
    assert worker.vet() == ("review", {"test-changed"})
