"""The release that wrote version 2 of pins is really run, and this code opens what it stored."""

import os
import subprocess
import sys

import pytest

from harness import REPOSITORY

RELEASE = "347ab53"
TOP = 'mode = "scratch"\njudges = ["pyproject.toml"]\ntests = ["tests/**"]\nread = ["db/.env"]\n'
MANIFEST = '[project]\nname = "app"\nversion = "1"\n'
SECRETS = {"app/.env": "made-up-one", ".env.production": "made-up-two"}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=REPOSITORY, capture_output=True)
    assert archive.returncode == 0, "this test needs the repository's history: git fetch --unshallow"
    subprocess.run(["tar", "x"], cwd=source, input=archive.stdout, check=True)
    return os.fspath(source)


def stored(box):
    return {file.read_text() for file in (box.state / "approved/contents").iterdir()}


@pytest.fixture
def old_cli(box, release):
    def call(*words):
        env, argv = os.environ | {"PYTHONPATH": release}, [sys.executable, "-m", "gaterunner", *map(str, words)]
        subprocess.run(argv, cwd=box.workspace, env=env, check=True, capture_output=True)

    return call


@pytest.fixture
def pinned(box, define, old_cli):
    define(TOP, a="bash tests/one.sh && cat db/.env .env.example")
    files = {"tests/one.sh": "grep -q yes answer", "answer": "yes", "pyproject.toml": MANIFEST}
    for name, content in (files | {".env.example": "example", ".gitignore": ".env\n"}).items():
        box.write(name, content)
    box.commit()
    for name, content in (SECRETS | {"db/.env": "granted"}).items():
        box.write(name, content)
    old_cli("trust", "--yes")
    assert stored(box) >= set(SECRETS.values())


@pytest.mark.parametrize("command", ["vet", "prune", "trust"])
def test_the_secrets_that_it_stored_are_removed_and_the_rest_still_holds(box, cli, pinned, command):
    cli(command)
    assert stored(box) & {*SECRETS.values(), "example", "granted"} == {"example", "granted"}
    assert cli("vet", "--json").json["verdict"] == "accepted"


def test_its_pin_gains_harmless_settings_and_narrow_trust(box, cli, define, pinned):
    box.write("pyproject.toml", MANIFEST.replace('"1"', '"2"'))
    assert cli("check").status == 0
    box.write("answer", "no")
    box.write("tests/one.sh", "true")
    define(TOP + "limits.processes = 513", a="bash tests/one.sh")
    answer = cli("trust", "--judges", "--yes", "--json").json
    assert answer["new_grants"][0] == "limits.processes = 513"
    assert cli("vet", "--json").json["verdict"] != "accepted"


def test_its_receipt_still_verifies(box, cli, pinned, old_cli):
    old_cli("check", "--receipt", box.outside / "receipt.json")
    assert cli("verify", "--strict", box.outside / "receipt.json").status == 0
    box.write(".env.production", "edited")
    assert cli("verify", box.outside / "receipt.json").status == 1
