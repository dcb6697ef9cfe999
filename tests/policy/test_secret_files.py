"""What real gates, and the state folder, get to see of .env files and of closed files in /etc."""

import os

import pytest

from gaterunner.util import tables


@pytest.fixture
def project(box):
    box.write(".gitignore", "app/.env\n")
    box.write(".env.example", "example\n")
    box.commit()
    box.write("app/.env", "APP_KEY=made-up-one\n")
    box.write(".env.production", "made-up-two\n")  # neither ignored nor tracked
    box.write("node_modules/p/.env", "packaged\n")


def printed(cli, *words):
    return cli("check", "--json", *words).json["gates"]["a"]["stdout"]["text"].split()


def stored(box):
    return b"".join(file.read_bytes() for file in (box.state / "approved").rglob("*") if file.is_file())


READ_ALL = "cat app/.env .env.production .env.example node_modules/p/.env"


@pytest.mark.parametrize("mode", ["read-only", "scratch"])
def test_a_gate_reads_only_those_that_are_tracked_or_named(box, cli, define, project, runner, mode):
    define(f'mode = "{mode}"\njudges = ["app"]', a=READ_ALL)
    assert printed(cli, "--runner", runner) == ["example", "packaged"]
    cli("trust", "--yes")
    assert b"example" in stored(box) and b"made-up" not in stored(box)
    box.git("add", "-f", "app/.env", ".env.production")
    assert printed(cli, "--runner", runner) == ["example", "packaged"]
    box.git("reset", "-q")
    define(f'mode = "{mode}"\nread = ["app/.env"]', a=READ_ALL)
    cli("trust", "--yes")
    assert printed(cli, "--runner", runner) == ["APP_KEY=made-up-one", "example", "packaged"]


def test_vet_sees_a_tracked_example_and_no_secret(box, cli, define, project):
    define('mode = "scratch"', a="cat .env.example && ! cat app/.env && ! cat .env.production")
    cli("trust", "--yes")
    box.write("code.py")
    assert cli("vet", "--json").json["verdict"] == "accepted"


def test_trust_does_not_store_what_a_secret_links_to(box, cli):
    box.write(".gitignore", "local\n")
    box.write("local/keys", "made-up")
    box.write("local/data", "plain")
    (box.workspace / ".env").symlink_to("local/keys")
    cli("trust", "--yes")
    assert b"plain" in stored(box) and b"made-up" not in stored(box)


@pytest.mark.parametrize(
    "script", ["cat app/.env", "cat app/.env 2>/dev/null; echo \"KeyError: 'APP_KEY'\"; false"], ids=["loud", "silent"]
)
def test_a_hint_names_the_line_that_shows_one(box, cli, define, runner, script):
    box.write("app/.env", "APP_KEY=made-up\n")
    define('mode = "scratch"', a=script)
    (hint,) = cli("check", "--json", "--runner", runner).json["gates"]["a"]["hints"]
    assert 'read = ["app/.env"]' in hint


def test_a_file_that_is_closed_between_two_calls_is_hidden_from_the_second(box, runner, monkeypatch):
    """A folder of the test's own stands in for /etc. Only for root is all of it searched."""
    etc, table = box.outside / "etc", tables.load("paths")
    monkeypatch.setitem(table, "system", [*table["system"], str(etc)])
    monkeypatch.setitem(table, "secret_folders", [str(etc)])
    token = box.write(etc / ("app/conf.d/token" if os.geteuid() == 0 else "token"), "made-up")
    box.write("gate.sh", f"cat {token}")
    with box.runner(runner=runner) as gates:
        seen = []
        for mode in (0o644, 0o600, 0o644):
            token.chmod(mode)
            seen.append(gates.run("gate.sh").stdout.text)
    assert seen == ["made-up", "", "made-up"]
