"""An environment that Poetry or pipenv keeps outside the workspace is used, shown and recorded as .venv is."""

import base64
import hashlib
import os
import venv

import pytest


@pytest.fixture
def environment(box, monkeypatch):
    monkeypatch.setenv("POETRY_VIRTUALENVS_PATH", str(box.outside / "store"))
    mark = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(box.workspace)).digest()).decode()[:8]
    folder = box.outside / f"store/app-{mark}-py3"
    venv.create(folder, symlinks=True)
    return folder, box.write(next(folder.glob("lib/*/site-packages")) / "installed.py", "x = 1\n")


def test_gates_use_it_and_vet_notices_a_change_to_it(box, cli, define, environment, runner):
    folder, module = environment
    other = box.write(box.outside / "store/other/bin/file")
    script = f'python3 -c "import installed" && [ "$VIRTUAL_ENV" = {folder} ] && ! cat {other} && ! touch {module}'
    define(f'mode = "scratch"\nrunner = "{runner}"', a=script)
    assert f"installed dependencies, approved as they stand:\n  {folder}\n" in cli("trust", "--yes").out
    assert cli("check").status == 0
    assert cli("vet", "--json").json["verdict"] == "accepted"
    module.write_text("x = 2\n")
    assert [finding["kind"] for finding in cli("vet", "--json").json["findings"]] == ["environment-changed"]
    assert f"{module} (changed)" in cli("trust", "--judges", "--yes").out
    assert cli("vet", "--json").json["verdict"] == "accepted"


def test_a_gate_is_not_told_that_its_terminal_is_dumb(box, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    assert box.run("import os; print(os.environ.get('TERM'))").stdout.text == "None\n"
