"""gaterunner works away from its checkout, however it was installed. Its dependencies are this Python's."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv

from harness import REPOSITORY

PIP = [sys.executable, "-m", "pip", "-q"]


def install(target, home):
    """Returns the new environment's folder of packages."""
    venv.create(home, symlinks=True)
    subprocess.run([*PIP, "--python", home / "bin/python", "install", "--no-deps", target], check=True)
    (packages,) = home.glob("lib/*/site-packages")
    return packages


def installed_files(packages):
    """What each holds, and its mode. Bytecode differs by where it lies."""
    found = [*packages.glob("gaterunner/**/*"), *packages.glob("*.dist-info/entry_points.txt")]
    files = [path for path in found if path.is_file() and path.suffix != ".pyc"]
    return {path.relative_to(packages): (path.read_bytes(), path.lstat().st_mode) for path in files}


def test_an_install_runs_a_gate_the_probes_and_the_tutorial(box):
    """A wheel and a git URL install the same files, so what works from one works from the other."""
    project, home = box.outside / "project", box.outside / "venv"
    for folder in ("gaterunner", "policy", "probes"):
        shutil.copytree(REPOSITORY / folder, project / folder, symlinks=True)
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / file, project)
    subprocess.run([sys.executable, "-m", "build", "--outdir", box.outside, project], check=True)  # by the sdist
    (wheel,) = box.outside.glob("*.whl")
    packages = install(wheel, home)
    box.commit(project)
    assert installed_files(install(f"git+file://{project}", box.outside / "from-git")) == installed_files(packages)
    shutil.rmtree(project)
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert (packages / "gaterunner/py.typed").exists()

    def installed(*words):
        done = subprocess.run([home / "bin/gaterunner", *words], cwd=box.workspace, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    box.write("gate.sh", "echo ran")
    assert installed("run", "--json", "gate.sh")["stdout"]["text"] == "ran\n"
    assert installed("probe", "--json", "create")["ok"]
    follow_the_tutorial(box, home)


def follow_the_tutorial(box, home):
    """Its commands run as written, in one shell. Each line that it shows must be printed, in that order."""
    blocks = re.findall(
        r"^```(sh|text)\n(.*?)^```", (REPOSITORY / "docs/tutorial.md").read_text(), re.DOTALL | re.MULTILINE
    )
    identity = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    env = os.environ | identity | {"PATH": f"{home}/bin:{os.environ['PATH']}"}
    script = "exec 2>&1\n" + "".join(body for kind, body in blocks if kind == "sh")
    printed = subprocess.run(["bash", "-c", script], cwd=box.workspace, env=env, capture_output=True, text=True).stdout
    rest = printed
    for shown in (row for kind, body in blocks if kind == "text" for row in body.splitlines()):
        _, found, rest = rest.partition("\n" + shown)
        assert found, f"{shown!r} is missing from:\n{printed}"
