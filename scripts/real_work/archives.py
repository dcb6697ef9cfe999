"""Fetching a public project with its registry's own client, and unpacking it."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

DOWNLOADS = Path(__file__).resolve().parents[2] / ".cache/real-projects"


def unpack(project: dict[str, Any], workspace: Path) -> str:
    """Put the project at `workspace`. Returns its version."""
    if project["source"] == "git":
        subprocess.run(["git", "clone", "--quiet", project["package"], workspace], check=True, capture_output=True)
        return subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=workspace, text=True).strip()
    archives = [
        file for file in _fetch(project["source"], project["package"]) if project.get("bundled", "") in file.name
    ]
    archive = min(archives, key=lambda file: len(file.name))  # the bundled ones have longer names
    with tempfile.TemporaryDirectory(dir=workspace.parent) as folder:
        if archive.suffix == ".deb":
            subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(folder, filter="data")
        (top,) = Path(folder).glob(project.get("folder", "*"))
        top.rename(workspace)
    if "bundled" in project:
        return str(json.loads((workspace / "package.json").read_text())["version"])
    return re.findall(r"[-_](\d+(?:\.\d+)+(?:-beta\.\d+)?)", archive.name)[0]


def _fetch(source: str, package: str) -> list[Path]:
    folder = DOWNLOADS / re.sub(r"[^\w.]+", "-", f"{source}-{package}")
    if not folder.exists():
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as scratch:
            (arrived := Path(scratch, "arrived")).mkdir()
            for command in _commands(source, package, Path(scratch)):
                subprocess.run(command, cwd=arrived, check=True, capture_output=True)
            shutil.move(arrived, folder)  # whole or not at all
    return [file for file in folder.iterdir() if file.name.endswith((".tar.gz", ".tgz", ".deb"))]


def _commands(source: str, package: str, scratch: Path) -> list[list[str]]:
    if source == "pypi":
        name = package.partition("==")[0]
        return [[sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", name, package]]
    if source == "npm":
        return [["npm", "pack", package]]
    if source == "deb":
        return [["apt-get", "download", package]]
    # Most hosts list no source packages. Ask the host's own Debian mirror, with lists that are kept apart.
    asked = ["apt-get", "indextargets", "--format", "deb-src $(REPO_URI) $(RELEASE) main", "Origin: Debian"]
    mirrors = subprocess.run(asked, check=True, capture_output=True, text=True).stdout.splitlines()
    (scratch / "sources.list").write_text("\n".join(dict.fromkeys(mirrors)))
    (scratch / "lists/partial").mkdir(parents=True)
    own = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": "."}
    apt = ["apt-get", *(f"-oDir::{name}={scratch / path}" for name, path in own.items())]
    return [[*apt, "update"], [*apt, "source", "--download-only", "--tar-only", package]]
