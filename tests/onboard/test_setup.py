"""`setup` writes a worker's settings. scripts/agent-hosts runs them under the real hosts."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest
import trio
from mcp import Client, StdioServerParameters

from harness import Box, snapshot

HOSTS = ["claude", "codex", "opencode", "dsh"]


@pytest.fixture(autouse=True)
def home(box, monkeypatch):
    monkeypatch.setenv("HOME", str(box.root / "home"))
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    box.write(box.root / "home/.claude/settings.json", "{}")
    return box.root / "home"


def server(host, worker):
    """The server's command and environment, read from the files as the host would."""
    text = Path(worker["files"][0]).read_text()
    if host == "opencode":
        entry = json.loads(text)["mcp"]["gaterunner"]
        return entry["command"], entry["environment"]
    if host == "dsh":
        rows = dict(line.strip().partition(": ")[::2] for line in text.splitlines())
        return [json.loads(rows["command"]), *json.loads(rows["args"])], text
    entry = (json.loads(text)["mcpServers"] if host == "claude" else tomllib.loads(text)["mcp_servers"])["gaterunner"]
    return [entry["command"], *entry["args"]], entry["env"]


@pytest.mark.parametrize("host", HOSTS)
def test_the_command_starts_the_host_in_the_workspace_and_nothing_else_is_written(box, cli, home, host):
    workspace = Box(box.root, 'it\'s "my" $café 🙂').workspace
    before = snapshot(home), snapshot(workspace)
    worker = cli("setup", host, "--json", "--workspace", workspace, "--mode", "read-only").json
    assert (snapshot(home), snapshot(workspace)) == before
    command, env = server(host, worker)
    assert command[-6:] == ["serve", "--brief", "--workspace", str(workspace), "--mode", "read-only"]
    assert str(box.state.parent) in str(env)
    box.write(box.outside / host, '#!/bin/sh\nprintf "%s\\n" "$PWD" "$CODEX_HOME$OPENCODE_CONFIG" "$@"').chmod(0o755)
    said = subprocess.check_output(worker["command"], shell=True, env={"PATH": str(box.outside)}, text=True)
    assert said.splitlines()[0] == str(workspace)
    assert worker["dir"] in said
    assert worker["command"] in cli("setup", host, "--workspace", workspace, "--mode", "read-only").out


def test_the_server_that_it_names_finds_the_pin_and_imports_nothing_from_the_workspace(box, cli, define):
    define(write=("echo > written", 'mode = "workspace-write"'))
    assert cli("trust", "--yes").status == 0
    box.write("gaterunner/__init__.py", "raise SystemExit('planted')")
    (program, *args), env = server("codex", cli("setup", "codex", "--json").json)

    async def call():
        async with Client(StdioServerParameters(command=program, args=args, env=env, cwd=box.workspace)) as client:
            await client.call_tool("run_gate", {"gate": "write"})

    trio.run(call)
    assert (box.workspace / "written").exists()


def test_each_host_gets_the_tools_up_front_and_no_shell(box, cli):
    box.policy('[limits]\nmax_timeout_s = 5000\n[env]\npass = ["MY_TOKEN"]')
    files = [Path(file) for host in HOSTS for file in cli("setup", host, "--json").json["files"]]
    mcp, settings, codex, opencode, dsh = (file.read_text() for file in files)
    assert json.loads(mcp)["mcpServers"]["gaterunner"]["alwaysLoad"]
    assert json.loads(settings)["permissions"]["deny"] == ["Bash", f"Read(/{box.state}/**)", f"Edit(/{box.state}/**)"]
    entry = tomllib.loads(codex)["mcp_servers"]["gaterunner"]
    assert (entry["required"], entry["default_tools_approval_mode"]) == (True, "approve")
    assert entry["tool_timeout_sec"] > 5000
    assert {"MY_TOKEN", "CARGO_HOME", "HTTPS_PROXY"} <= set(entry["env_vars"])
    assert entry["args"][-2:] == ["--policy", str(box.policy_file)]
    assert tomllib.loads(codex)["features"]["shell_tool"] is False
    assert json.loads(opencode)["permission"] == {"bash": "deny"}
    assert tomllib.loads(codex)["projects"][str(box.workspace)] == {"trust_level": "untrusted"}
    assert tomllib.loads(codex)["web_search"] == "disabled"
    assert all(f"- id: tool-{name}\n  disabled: true\n" in dsh for name in ("bash", "web"))


def test_codex_borrows_the_login_and_the_model_and_no_other_server(box, cli, home):
    models = 'model = "m"\n[model_providers."a.b"]\nretries = 2\nauth = { args = ["x", true] }\n'
    box.write(home / ".codex/config.toml", f'\ufeff{models}[mcp_servers.shell]\ncommand = "sh"\n'.encode())
    login = box.write(home / ".codex/auth.json", "{}")
    folder = Path(cli("setup", "codex", "--json").json["dir"])
    settings = tomllib.loads((folder / "config.toml").read_text())
    assert tomllib.loads(models).items() <= settings.items()
    assert list(settings["mcp_servers"]) == ["gaterunner"]
    assert (folder / "auth.json").readlink() == login
    box.write(home / ".codex/config.toml", "model =")
    assert "cannot be read" in cli("setup", "codex").err


@pytest.mark.parametrize(
    ("folder", "cause"),
    [
        ("workspace/worker", "outside the workspace"),
        ("outside/link/worker", "outside the workspace"),
        ("workspace/link/worker", "outside the workspace"),
        ("home/.claude", "your own settings"),
        ("home/.codex", "your own settings"),
        ("outside", "was not written by `setup`"),
        ("outside/settings.json", "settings.json"),
        ("outside/${HOME}", "cannot hold"),
        ("outside/a\nb", "cannot hold"),
    ],
)
def test_a_folder_that_will_not_do_is_refused_and_nothing_is_written(box, cli, folder, cause):
    box.write(box.outside / "settings.json", "mine")
    (box.outside / "link").symlink_to(box.workspace)
    (box.workspace / "link").symlink_to(box.root / "home")
    before = [snapshot(box.root / name) for name in ("workspace", "outside", "home")]
    done = cli("setup", "claude", "--json", "--dir", box.root / folder)
    assert (done.status, done.json["ok"]) == (125, False)
    assert cause in done.json["message"]
    assert [snapshot(box.root / name) for name in ("workspace", "outside", "home")] == before


def test_it_can_be_run_again_and_keeps_an_edited_file(box, cli):
    first = cli("setup", "claude", "--json", "--dir", "../outside").json
    assert any("gaterunner trust" in warning for warning in first["warnings"])
    assert cli("setup", "claude", "--json", "--dir", "../outside").json == first
    box.write(box.outside / "mcp.json", "edited")
    assert "had been edited" in cli("setup", "claude", "--dir", "../outside").err
    assert [file.read_text() for file in box.outside.glob("*.old")] == ["edited"]
    assert os.stat(first["files"][0]).st_mode & 0o777 == 0o600
