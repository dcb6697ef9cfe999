"""Apply a fault to a throwaway copy of the workspace, and to nothing else.

This runs outside the sandbox, before the gate starts, so nothing else is writing to the copy.
"""

from __future__ import annotations

import os
import stat
import time

from gaterunner.errors import Refusal
from gaterunner.kernel import Cancel
from gaterunner.policy import admit
from gaterunner.policy.model import Fault
from gaterunner.session.core import Session
from gaterunner.util import paths
from gaterunner.util.text import quoted

from . import patch
from .patch import Unusable


def apply(fault: Fault, session: Session, copy: str, barred: dict[str, str], cancel: Cancel) -> None:
    """Put a fault into `copy`. `barred` has the paths that no fault may touch, each with why. Raises Refusal."""
    target, workspace = _Copy(os.path.realpath(copy), barred), session.policy.workspace
    try:
        for name, content in (fault.write or {}).items():
            target.put(name, content.encode(), target.mode(name))
        if fault.patch:
            _apply_patch(fault.patch, session, target, cancel)
        if not target.changed:
            raise Unusable("it changes nothing")
    except Unusable as error:
        raise Refusal("BAD_REQUEST", f"the fault does not apply: {error}") from None
    except OSError as error:  # left as it is, it would be taken for a sandbox that failed
        name = os.fsdecode(error.filename or "").removeprefix(target.root + "/")
        problem = f"{quoted(paths.shown(name, workspace))}: {error.strerror}"
        raise Refusal("BAD_REQUEST", f"the fault does not apply: {problem}") from None


def _apply_patch(file: str, session: Session, target: _Copy, cancel: Cancel) -> None:
    if not (path := admit.resolve(file, session.policy.workspace)):
        raise Unusable(f"{quoted(file)} is a link out of the workspace")
    for name, patched in patch.apply(session, patch.read(path), cancel).items():
        if patched is None:
            target.remove(name)
            continue
        mode = target.mode(name)
        if patched.is_executable != bool(mode & stat.S_IXUSR):
            mode = 0o755 if patched.is_executable else 0o644
        target.put(name, patched.content, mode)


class _Copy:
    def __init__(self, root: str, barred: dict[str, str]) -> None:
        self.root = root
        self.changed = False
        self._barred = barred

    def locate(self, name: str) -> str:
        """The real path of a file in the copy. A link there may lead to the real workspace, or anywhere."""
        if os.path.isabs(name) or ".." in name.split("/") or "\0" in name:
            raise Unusable(f"{quoted(name)} must be a path from the workspace, with no `..`")
        real = paths.Route(os.path.join(self.root, name)).real
        if not paths.within(real, self.root) or os.path.realpath(real) != real or os.path.islink(real):
            raise Unusable(f"{quoted(name)} passes a link that does not stay in the copy")
        for path, why in self._barred.items():
            if paths.within(real, os.path.join(self.root, path)):
                raise Unusable(f"{quoted(name)} {why}")
        return real

    def mode(self, name: str) -> int:
        path = self.locate(name)
        return stat.S_IMODE(os.stat(path).st_mode) if os.path.exists(path) else 0o644

    def read(self, name: str) -> bytes:
        with open(paths.open_regular(self.locate(name)), "rb") as file:
            return file.read()

    def put(self, name: str, content: bytes, mode: int) -> None:
        path, written = self.locate(name), time.time()
        if os.path.exists(path):
            if (self.read(name), self.mode(name)) == (content, mode):
                return
            # Python keeps using bytecode whose source has the same size and whole second.
            written = max(written, int(os.stat(path).st_mtime) + 1)
            os.unlink(path)  # it may be read-only
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "xb") as file:
            file.write(content)
        os.chmod(path, mode)
        os.utime(path, (written, written))
        self.changed = True

    def remove(self, name: str) -> None:
        os.unlink(self.locate(name))
        self.changed = True
