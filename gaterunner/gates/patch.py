"""Read a patch file, and have a confined `git apply` work out what it does to the workspace's files."""

from __future__ import annotations

import codecs
import io
import os
import re
import tarfile
import tempfile
from dataclasses import dataclass

from gaterunner.kernel import Cancel
from gaterunner.session import git
from gaterunner.session.core import Session
from gaterunner.util import paths, text

_SCRIPT = os.path.join(os.path.dirname(os.path.realpath(__file__)), "patch.sh")
_MOST_BYTES = 64 << 20
_PREFIXED = re.compile(rb'^(?:---|\+\+\+|diff --git) "?[abciw]/', re.MULTILINE)  # as git writes names


class Unusable(Exception):
    """The patch cannot be read, is malformed, or does not fit the files."""


@dataclass(frozen=True)
class Patched:
    content: bytes
    is_executable: bool


def read(path: str) -> bytes:
    """Return a patch as git wants it, however an editor has saved it. Raises OSError and Unusable."""
    with open(paths.open_regular(path), "rb") as file:
        source = file.read(_MOST_BYTES + 1).removeprefix(codecs.BOM_UTF8)
    if len(source) > _MOST_BYTES:
        raise Unusable(f"it is larger than {text.size(_MOST_BYTES)}")
    if source.count(b"\r\n") == source.count(b"\n"):  # even git's own lines, so an editor has converted it
        source = source.replace(b"\r\n", b"\n")
    return source if source.endswith(b"\n") else source + b"\n"


def apply(session: Session, source: bytes, cancel: Cancel) -> dict[str, Patched | None]:
    """Return each file that the patch names as it would be afterwards, or None if it is deleted. Raises Unusable."""
    with tempfile.TemporaryDirectory() as name:
        folder = os.path.realpath(name)
        with open(os.path.join(folder, "patch"), "wb") as file:
            file.write(source)
        argv = [file.name, "1" if _PREFIXED.search(source) else "0"]
        result, printed = git.output(session, _SCRIPT, argv, cancel, read=(folder,))
    cancel.check()
    if result.status != "passed":
        raise Unusable(result.message or "; ".join(result.stderr.text.replace("error: ", "").splitlines()[:3]))
    files: dict[str, Patched | None] = {}
    with tarfile.open(fileobj=io.BytesIO(printed)) as archive:
        for member in archive:  # old/ comes first
            side, _, path = member.name.partition("/")
            if member.issym():
                raise Unusable(f"it makes a link, {text.quoted(path)}")
            if content := archive.extractfile(member):
                files[path] = Patched(content.read(), bool(member.mode & 0o100)) if side == "new" else None
    return files
