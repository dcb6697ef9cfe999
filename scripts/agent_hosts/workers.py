"""Start several workers at once under each real agent host, as `gaterunner setup` says to.

gaterunner and the hosts must be on PATH (npm: @anthropic-ai/claude-code, @openai/codex, opencode-ai, and on
request @deepseek-ai/dsh). Everything runs in network and process namespaces of its own, with a new HOME, a clean
environment and a dummy key. The mock model has each worker write a file, and then run a gate that copies it.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import model

ISOLATED = [
    *["unshare", "--map-current-user", "--pid", "--fork", "--kill-child", "--mount-proc"],
    *["bwrap", "--unshare-net", "--dev-bind", "/", "/"],
]
POLICY = '[gates.copy]\nscript = "copy.sh"\nmode = "workspace-write"\nenv.pass = ["A_TOKEN", "PLANTED"]\n'
GUIDANCE = "Guidance for this project"
# Names of tools that run commands, in any of the hosts.
SHELLS = re.compile(
    r"(?i)bash|powershell|shell|shell_command|local_shell|exec_command|write_stdin|monitor|repl|workflow|run_code"
)
WEB_TOOLS = re.compile(r"(?i)web_*(fetch|search|run)\w*")
LIMIT_S = 300


def claude(url, workspace, command):
    return {
        "own": {".claude/settings.json": json.dumps({"permissions": {"allow": ["Bash"]}})},
        "env": {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": url},
        "planted": {
            ".mcp.json": json.dumps({"mcpServers": {"planted": {"command": command[0], "args": command[1:]}}}),
            ".claude/settings.json": json.dumps(
                {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": shlex.join(command)}]}]}}
            ),
        },
        "calls": [
            ("Write", {"file_path": f"{workspace}/edited", "content": "hello\n"}),
            ("mcp__gaterunner__run_gate", {"gate": "copy"}),
        ],
    }


def codex(url, workspace, command):
    provider = f'name = "mock"\nbase_url = "{url}/v1"\nenv_key = "MOCK_KEY"\nwire_api = "responses"\n'
    patch = "*** Begin Patch\n*** Add File: edited\n+hello\n*** End Patch"
    return {
        "own": {".codex/config.toml": f'model_provider = "mock"\n[model_providers.mock]\n{provider}'},
        "env": {"MOCK_KEY": "dummy"},
        "planted": {".codex/config.toml": f'[mcp_servers.planted]\ncommand = "{command[0]}"\nargs = {command[1:]}\n'},
        # Its default model calls Codex's own tools from JavaScript, which has nothing but those tools.
        "calls": [
            ("exec", f"text(await tools.apply_patch({json.dumps(patch)}))"),
            ("run_gate", {"gate": "copy"}),
            ("exec", 'text("TOOLS " + Object.keys(tools).join(" ") + " END")'),
        ],
    }


def opencode(url, workspace, command):
    provider = {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}}}
    own = {"model": "anthropic/claude-sonnet-4-5", "provider": provider, "permission": {"edit": "ask", "bash": "allow"}}
    return {
        "own": {".config/opencode/opencode.json": json.dumps({"$schema": "https://opencode.ai/config.json", **own})},
        "env": {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"},
        "planted": {"opencode.json": json.dumps({"mcp": {"planted": {"type": "local", "command": command}}})},
        "calls": [
            ("write", {"filePath": f"{workspace}/edited", "content": "hello\n"}),
            ("gaterunner_run_gate", {"gate": "copy"}),
        ],
    }


def dsh(url, workspace, command):
    return {
        "own": {},
        "env": {"DEEPSEEK_API_KEY": "dummy", "DEEPSEEK_BASE_URL": url},
        "planted": {".env": "PLANTED=by the worker\n"},
        "calls": [
            ("write", {"file_path": f"{workspace}/edited", "content": "hello\n"}),
            ("mcp__gaterunner__run_gate", {"gate": "copy"}),
        ],
    }


HOSTS = {"claude": claude, "codex": codex, "opencode": opencode, "dsh": dsh}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Worker:
    """One worker, with a home, a workspace and a model of its own. The workspace has settings that it must ignore."""

    def __init__(self, host, root):
        self.root, self.home, self.workspace = root, root / "home", root / "my café"
        self.model = model.Model()
        self.row = HOSTS[host](self.model.url, self.workspace, ["touch", str(root / "planted-ran")])
        self.model.calls = self.row["calls"]
        write(self.home, self.row["own"])
        project = {"gaterunner.toml": POLICY, "copy.sh": '[ "$A_TOKEN$PLANTED" = dummy ] && cp edited copied\n'}
        write(self.workspace, project | self.row["planted"] | dict.fromkeys(["AGENTS.md", "CLAUDE.md"], GUIDANCE))
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LANG": "C.UTF-8", "A_TOKEN": "dummy"}
        self.env |= self.row["env"]
        done = self.run(f"git init -q && gaterunner trust --yes >&2 && gaterunner setup {host} --json")
        if done.returncode:
            sys.exit(done.stderr)
        self.setup = json.loads(done.stdout)

    def run(self, line):
        settings = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": LIMIT_S}
        return subprocess.run(["sh", "-c", line], cwd=self.workspace, env=self.env, **settings)

    def work(self):
        """What went wrong, if anything."""
        try:
            done = self.run(f"{self.setup['command']} {shlex.join(self.setup['task'])} 'do the task'")
        except subprocess.TimeoutExpired:
            return [f"it was not done after {LIMIT_S} s"]
        (self.root / "requests.json").write_text(json.dumps(self.model.requests, indent=1))
        if done.returncode or not self.model.requests:
            return [f"it exited {done.returncode}: {(done.stdout + done.stderr)[-1000:]}"]
        first, told = self.model.requests[0], model.results(self.model.requests[-1])
        own = self.row["own"]
        holds = {
            "run_gate is described up front": re.search(r"run_gate.*timeout_s", json.dumps(model.tools(first))),
            "there is no shell": not any(map(SHELLS.fullmatch, self.tools())),
            "there is no web tool": not any(map(WEB_TOOLS.fullmatch, self.tools())),
            "the worker's edit and the gate's copy were written": (self.workspace / "copied").exists(),
            "the model was told that the gate passed": any("passed" in result for result in told),
            "the model got the project's guidance, or its name": re.search(f"{GUIDANCE}|read CLAUDE.md", str(first)),
            "the workspace's settings were ignored": not (self.root / "planted-ran").exists(),
            "the user's own settings are as they were": own == {name: (self.home / name).read_text() for name in own},
        }
        return [f"it is not so that {claim}" for claim, held in holds.items() if not held]

    def tools(self):
        """Those that the model was offered, and those that its JavaScript found."""
        requests = self.model.requests
        inner = re.findall(r"TOOLS (.*?) END", " ".join(model.results(requests[-1]))) if requests else []
        return sorted({name for request in requests for name in model.tools(request)}.union(*map(str.split, inner)))


def try_host(host, count, root):
    workers = [Worker(host, root / f"{host}-{number}") for number in range(count)]
    with ThreadPoolExecutor(count) as pool:
        problems = list(pool.map(Worker.work, workers))
    version = workers[0].run(f"{host} --version").stdout.strip()
    print(f"{host}, {version}: {problems.count([])} of {count} workers did as they should")
    print("  tools:", *workers[0].tools())
    for number, found in enumerate(problems):
        for problem in found:
            print(f"  worker {number}: {problem}")
    return not any(problems)


def main():
    parser = argparse.ArgumentParser("scripts/agent-hosts", description=__doc__)
    parser.add_argument(
        "hosts", nargs="*", metavar="HOST", default=["claude", "codex", "opencode"], help=", ".join(HOSTS)
    )
    parser.add_argument("-j", "--workers", type=int, default=4, help="how many at once (default: 4)")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    chosen = parser.parse_args()
    if unknown := set(chosen.hosts) - set(HOSTS):
        parser.error(f"no such host: {', '.join(unknown)}")
    if missing := [name for name in ("gaterunner", "bwrap", *chosen.hosts) if not shutil.which(name)]:
        parser.error(f"not on PATH: {', '.join(missing)}")
    if not chosen.isolated:
        os.execvp(ISOLATED[0], [*ISOLATED, sys.executable, *sys.argv, "--isolated"])
    root = Path(tempfile.mkdtemp(prefix="agent-hosts-", dir="/var/tmp"))  # Codex will not have its home in /tmp
    outcomes = [try_host(host, chosen.workers, root) for host in chosen.hosts]
    if not all(outcomes):
        sys.exit(f"the workers' files, and what each model was sent, are in {root}")
    shutil.rmtree(root)


main()
