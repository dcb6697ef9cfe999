"""How long a run takes after a one-line edit, beside the same script run bare.

Each project is adopted with `init` and `trust`. The aim is at most 1.25 times bare plus 0.3 s. The cases `ignored`,
`ignored-data` and `tracked` measure what a large tree adds to a run that does nothing.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
GATERUNNER = [sys.executable, "-P", "-m", "gaterunner"]
# A case's project in scripts/real_work/projects.toml, its gate, the file to edit, and the line to add to that.
PROJECTS = {
    "go": ("uuid", "tests", "util.go", "var edit{n} = {n}"),
    "cargo": ("strsim", "tests", "src/lib.rs", "pub const EDIT_{n}: u32 = {n};"),
    "cmake": ("cjson", "tests", "cJSON_Utils.c", "/* edit {n} */"),
    "pytest": ("pluggy", "tests", "src/pluggy/_tracing.py", "EDIT_{n} = {n}"),
    "mypy": ("itsdangerous", "types", "src/itsdangerous/encoding.py", "EDIT_{n} = {n}"),
    "typescript": ("ts-dedent", "tests", "src/index.ts", "export const edit{n} = {n};"),
}
ALSO_INSTALLED = {"mypy": "uv pip install -q mypy"}
TREES = {"ignored": "node_modules", "ignored-data": "data", "tracked": "src"}
# Each with its runner, and what it adds to the policy.
PLACES = {"bwrap": ("bwrap", ""), "bwrap, copy": ("bwrap", 'scratch = "copy"\n'), "landlock": ("landlock", "")}


class Workspace:
    def __init__(self, folder):
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
        self.env["XDG_STATE_HOME"] = f"{folder}.state"
        self.edits = 0

    def run(self, *command, env=None):
        """The seconds that it took on the clock and of processor time, and its peak memory in MiB."""
        begun = time.monotonic()
        with tempfile.TemporaryFile() as printed:
            how = {"cwd": self.folder, "stdin": subprocess.DEVNULL, "stdout": printed, "stderr": printed}
            process = subprocess.Popen(command, env=env or self.env, **how)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = status
            if status:
                printed.seek(0)
                sys.exit(f"{command} failed in {self.folder}:\n{printed.read()[-3000:].decode(errors='replace')}")
        return time.monotonic() - begun, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024

    def shell(self, command):
        return self.run("bash", "-ec", command)

    def trust(self, policy):
        (self.folder / "gaterunner.toml").write_text(policy)
        self.run(*GATERUNNER, "trust", "--yes")

    def median(self, rounds, file, line, *command, env=None):
        """Of the runs after the first two, which fill the caches. An edit comes before each."""
        samples = []
        for _ in range(2 + rounds):
            self.edits += 1
            with open(self.folder / file, "a") as source:
                print(line.format(n=f"{os.getpid()}{self.edits}"), file=source)
            samples.append(self.run(*command, env=env))
        return [statistics.median(column) for column in zip(*samples[2:], strict=True)]


def project(case, root, places, rounds):
    name, gate, file, line = PROJECTS[case]
    if not (root / name).exists():
        subprocess.run([REPOSITORY / "scripts/real-projects", "--prepare", root, name], check=True, capture_output=True)
    workspace = Workspace(root / name)
    workspace.shell(ALSO_INSTALLED.get(case, ""))
    if not (workspace.folder / "gaterunner.toml").exists():
        workspace.run(*GATERUNNER, "init")
    policy = (workspace.folder / "gaterunner.toml").read_text().replace(PLACES["bwrap, copy"][1], "")
    gated = {}
    for place in places:
        runner, setting = PLACES[place]
        workspace.trust(setting + policy)
        gated[place] = workspace.median(rounds, file, line, *GATERUNNER, "run", "--runner", runner, "--gate", gate)
    table = tomllib.loads(policy)["gates"][gate]
    env = workspace.env | {"PATH": f"{workspace.folder}/.venv/bin:{workspace.env['PATH']}"}
    env["GATERUNNER_CACHE"] = f"{workspace.folder}.cache"
    bare = workspace.median(rounds, file, line, "bash", table["script"], *table.get("argv", ()), env=env)
    for place, figures in gated.items():
        show(f"{case} ({name})", place, figures, bare, "bare", 1.25 * bare[0] + 0.3)


def tree(case, root, places, rounds, files):
    """The same gate, before and after the files are there."""
    workspace = Workspace(Path(tempfile.mkdtemp(prefix=case, dir=root)))
    policy = 'mode = "scratch"\ntests = ["**/conftest.py"]\n[gates.g]\nscript = "g.sh"\ncache = true\n'
    commit = "git add -A; git -c user.name=operator -c user.email=operator@localhost -c gc.auto=0 commit -qm files"
    workspace.shell(f"git init -q; printf 'node_modules\\ndata\\n' > .gitignore; touch g.sh app.py; {commit}")

    def measure():
        found = {}
        for place in places:
            runner, setting = PLACES[place]
            workspace.trust(setting + policy)
            command = [*GATERUNNER, "run", "--runner", runner, "--gate", "g"]
            found[place] = workspace.median(rounds, "app.py", "# {n}", *command)
        return found

    without = measure()
    for number in range(files):
        folder = workspace.folder / TREES[case] / f"p{number // 1000}/d{number // 100}"
        if not number % 100:
            folder.mkdir(parents=True)
        (folder / f"f{number}.js").touch()
    if case == "tracked":
        workspace.shell(commit)
        status = workspace.median(rounds, "app.py", "# {n}", "git", "status")
    for place, figures in measure().items():
        if case == "tracked":
            show(f"{files:,} {case}", place, figures, status, "git status", without[place][0] + 2 * status[0])
        else:
            show(f"{files:,} {case}", place, figures, without[place], "without them", 1.3 * without[place][0])


def show(case, place, figures, other, what, aim):
    seconds, cpu_s, mebibytes = figures
    print(
        f"{case:22} {place:12} {seconds:5.2f} s ({cpu_s:5.2f} s CPU, {mebibytes:4.0f} MiB);",
        f"{what} {other[0]:5.2f} s ({other[1]:5.2f} s CPU); aim {aim:5.2f} s: {'met' if seconds <= aim else 'MISSED'}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"of {', '.join(PROJECTS | TREES)}; default: go pytest"
    )
    parser.add_argument("--place", choices=PLACES, action="append", help="default: all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--files", type=int, default=200_000, help="in a large tree")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="work in this folder, and use the projects found there"
    )
    options = parser.parse_args()
    if unknown := set(options.cases) - {*PROJECTS, *TREES}:
        parser.error(f"no case is named {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(prefix="warm-") as temporary:
        root = (options.keep or Path(temporary)).resolve()
        root.mkdir(parents=True, exist_ok=True)
        for case in options.cases or ["go", "pytest"]:
            if case in PROJECTS:
                project(case, root, options.place or list(PLACES), options.rounds)
            else:
                tree(case, root, options.place or list(PLACES), options.rounds, options.files)


if __name__ == "__main__":
    main()
