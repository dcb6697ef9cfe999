"""Real tools. scripts/tool-table runs more of them, in every mode."""

import shutil
import subprocess
import sys

import pytest

from harness import REPOSITORY, passed, snapshot

UV_RUN = "uv run --offline python -c 'import {}; print(42)'"


@pytest.fixture
def uv_project(box, needs, monkeypatch):
    needs("uv")
    monkeypatch.setenv("UV_CACHE_DIR", str(box.outside / "cache"))
    monkeypatch.setenv("UV_PYTHON", sys.executable)
    box.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.11'\n")


def outside(box, *command):
    subprocess.run(command, cwd=box.workspace, check=True)


def test_uv_run_offline_with_a_cold_cache(box, runner, uv_project):
    (hint,) = box.run(UV_RUN.format("os"), name="gate.sh", runner=runner).hints  # it must write uv.lock
    assert 'mode = "scratch"' in hint
    outside(box, "uv", "lock", "--offline")
    shutil.rmtree(box.outside / "cache")
    assert passed(box.run(UV_RUN.format("os"), name="gate.sh", runner=runner)) == "42\n"
    assert not (box.outside / "cache").exists() and not (box.workspace / ".venv").exists()


def test_uv_run_offline_with_a_warm_cache(box, runner, uv_project):
    outside(box, sys.executable, REPOSITORY / "scripts/real_work/warm.py", "uv")
    cache = snapshot(box.outside)
    assert passed(box.run(UV_RUN.format("tiny"), name="gate.sh", runner=runner)) == "42\n"
    assert snapshot(box.outside) == cache
    shutil.rmtree(box.workspace / ".venv")
    (hint,) = box.run(UV_RUN.format("tiny"), name="gate.sh", runner=runner).hints
    assert "uv sync" in hint
    outside(box, "uv", "sync", "--offline")
    passed(box.run(UV_RUN.format("tiny"), name="gate.sh", runner=runner))


def test_cat_as_a_gate_ends_at_once_with_nothing(box, runner):
    box.write("gate.sh", "cat")
    result = box.json("run", "--runner", runner, "gate.sh", input="the operator's input")
    assert (result["status"], result["stdout"]["text"]) == ("passed", "")


@pytest.mark.parametrize(
    ("source", "path"),
    [("ruff format a.py", "a.py"), ("echo 'int main(){}' | gcc -xc -", "a.out"), ('echo > "$PWD/a b"', "a b")],
)
def test_a_tools_refused_write_is_named(box, runner, needs, source, path):
    needs("gcc")
    box.write("a.py", "a=1\n")
    (hint,) = box.run(source, name="gate.sh", runner=runner).hints
    assert hint.startswith(f"{path} cannot be written")


def test_a_path_that_is_named_lines_before_its_error(box, runner):
    box.write("Cargo.lock")
    source = """
        try: open("Cargo.lock", "w")
        except OSError as error: exit(f"error: failed to write Cargo.lock\\n\\nCaused by:\\n  {error.strerror}")
    """
    (hint,) = box.run(source, runner=runner).hints
    assert hint.startswith("Cargo.lock cannot be written")
