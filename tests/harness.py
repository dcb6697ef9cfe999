"""A throwaway workspace, and ways to run real gates in it."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

import gaterunner
from gaterunner.cli.options import common
from gaterunner.kernel import Observer
from gaterunner.policy.load import open_policy
from gaterunner.session.core import Session

REPOSITORY = Path(__file__).resolve().parent.parent
RUNNERS = ["bwrap", "landlock"]
CONFINED_MODES = ["read-only", "scratch", "workspace-write"]
DANGER = "danger-full-access"
# What Landlock declares in workspace-write. Accepting them changes nothing elsewhere.
WRITE_GAPS = ["protected-paths", "hidden-paths"]
GATERUNNER = [sys.executable, "-m", "gaterunner"]


class Box:
    """`workspace`, with `outside` and `state` beside it. The operator's policy lies in `outside`."""

    def __init__(self, root, workspace="workspace"):
        self.root = root
        self.workspace = root / workspace
        self.outside = root / "outside"
        self.state = root / "state" / "gaterunner"
        self.policy_file = None
        self.workspace.mkdir(parents=True, exist_ok=True)
        self.outside.mkdir(exist_ok=True)

    def write(self, name, text=""):
        """A file in the workspace, unless `name` is absolute."""
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    def policy(self, text):
        """The operator's own policy, which needs no trust. Later calls use it."""
        self.policy_file = self.write(self.outside / "policy.toml", text)
        return self.policy_file

    def runner(self, mode=None, runner=None, accept_gaps=WRITE_GAPS):
        return gaterunner.Runner(self.workspace, self.policy_file, mode, runner=runner, accept_gaps=accept_gaps)

    def session(self, mode=None, runner=None, accept_gaps=WRITE_GAPS, **settings):
        file = self.policy_file and str(self.policy_file)
        return Session(open_policy(str(self.workspace), file, mode, runner, accept_gaps), **settings)

    def run(self, source, argv=(), *, name="gate.py", accept_gaps=WRITE_GAPS, **arguments):
        """Write a script and run it."""
        self.write(name, source)
        return gaterunner.run(
            name, argv, workspace=self.workspace, policy=self.policy_file, accept_gaps=accept_gaps, **arguments
        )

    def command(self, command, *words):
        given = {"--workspace": self.workspace, "--policy": self.policy_file}
        options = [word for flag in common(command) if given.get(flag) for word in (flag, given[flag])]
        return [*GATERUNNER, *map(str, [command, *options, *words])]

    def cli(self, command, *words, prefix=(), **settings):
        """Run the command line, from the workspace."""
        settings = {"cwd": self.workspace, "capture_output": True, "text": True, "input": ""} | settings
        return subprocess.run([*prefix, *self.command(command, *words)], **settings)

    def json(self, command, *words, **settings):
        done = self.cli(command, "--json", *words, **settings)
        assert "Traceback" not in done.stderr, done.stderr
        return json.loads(done.stdout)

    def git(self, *words, cwd=None):
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "protocol.file.allow=always"]
        done = subprocess.run(
            ["git", *identity, *map(str, words)], cwd=cwd or self.workspace, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, cwd=None):
        for words in (["init", "-q"], ["add", "-A"], ["commit", "-q", "--allow-empty", "-m", "test"]):
            self.git(*words, cwd=cwd)
        return self.git("rev-parse", "HEAD", cwd=cwd)


class Watcher(Observer):
    """Calls `action` whenever the gate prints. `pids` has the gate's."""

    def __init__(self, action):
        self.action = action
        self.pids = []

    def on_start(self, run, so_far):
        self.pids.append(run.pid)

    def on_output(self, stream, data):
        self.action()


def passed(result):
    """The gate's standard output, having asserted that it passed."""
    assert result.status == "passed", f"{result.message}\n{result.stdout.text}\n{result.stderr.text}\n{result.hints}"
    return result.stdout.text


def marker():
    """A word for a gate's argv, by which its processes can be found from the host."""
    return "marker-" + os.urandom(8).hex()


def marked(word):
    """The live processes that have `word` among their arguments."""
    return [process for process in psutil.process_iter(["cmdline"]) if word in (process.info["cmdline"] or ())]


def wait_until(condition, seconds=30):
    """Only a bound on a hang: no test depends on how long something takes."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def snapshot(folder):
    """Every entry below a folder, with its mode, time and content."""

    def facts(path):
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        return path.lstat().st_mode, path.lstat().st_mtime_ns, content

    return {str(path.relative_to(folder)): facts(path) for path in folder.rglob("*")}


# For the top of a gate: `attempt(f, *args)` gives the errno's name, or "ok".
ATTEMPT = """\
import errno, os, sys
def attempt(action, *args, **named):
    try:
        action(*args, **named)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"
"""
# Command prefixes for hosts that lack something.
NO_USER_NAMESPACES = ["bwrap", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--dev-bind", "/", "/"]
NO_LANDLOCK = [
    sys.executable,
    "-c",
    "import errno, os, sys, pyseccomp as s; f = s.SyscallFilter(s.ALLOW); f.add_rule(s.ERRNO(errno.ENOSYS), 444);"
    "f.load(); os.execvp(sys.argv[1], sys.argv[1:])",
]
# As in a container with Docker's default settings.
NO_PIDFD_GETFD = [sys.executable, "-c", NO_LANDLOCK[2].replace("errno.ENOSYS", "errno.EPERM").replace("444", "438")]


def attempting(source):
    return ATTEMPT + textwrap.dedent(source)


def wrap_bwrap(box, edit):
    """A bwrap that first runs `edit`, Python that may change the list `argv`. Returns the environment for it."""
    source = f"#!{sys.executable}\nimport os, sys\nargv = sys.argv\n{edit}\nos.execv({shutil.which('bwrap')!r}, argv)\n"
    path = box.write(box.outside / "bwrap", source)
    path.chmod(0o755)
    return os.environ | {"GATERUNNER_BWRAP": str(path)}
