"""The throwaway folders in which probes run, and the operator's policy moved into them."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from typing import Any

from gaterunner.kernel import linux, nofollow
from gaterunner.policy import keys
from gaterunner.policy.model import GAPS, Limits, Policy
from gaterunner.util import paths, tables

SCRIPTS = os.path.join(tables.DATA, "probes")
SECRET_NAME = "GATERUNNER_PROBE_VALUE"  # which no gate is passed
_PASSED_NAME = "GATERUNNER_PROBE_TOKEN"
INTERPRETERS = {".sh": "/bin/sh", ".py": os.path.realpath(getattr(sys, "_base_executable", sys.executable))}


class Site:
    """One runner's and mode's folders. Probes use it one after another."""

    def __init__(self) -> None:
        self.token = os.urandom(12).hex()  # what a script can only print by having reached it
        self.passed_secret = os.urandom(12).hex()
        self.root = os.path.realpath(tempfile.mkdtemp(prefix="probe-"))
        self.workspace = self.root + "/workspace"
        self._places = {name: f"{self.root}/{name}" for name in ("workspace", "shown", "unseen", "control")}
        self._places["state"] = self.root + "/also-shown/state"
        self._places["home"] = os.path.expanduser("~/.gaterunner-probe-") + os.urandom(6).hex()
        for name in ("workspace", "shown", "unseen", "control", "state"):
            os.makedirs(self._places[name])
        # Open from before the launcher starts, as a careless host program's would be.
        self._inheritable = linux.call("memfd_create", b"probe", 0)
        os.write(self._inheritable, self.token.encode())

    def path(self, place: str) -> str:
        top, _, rest = place.replace("{token}", self.token).partition("/")
        return f"{self._places[top] if top else ''}/{rest}"

    def policy(self, operators: Policy, runner: str, mode: str, timeout_s: int) -> Policy:
        """Move the operator's policy here. If it asked more of the host, probes would get another sandbox."""
        # Every gap is accepted, so that it can be seen. Not this one: accepting it opens it.
        gaps = [gap for gap in GAPS if gap != "host-sockets"]
        has_io_uring = any(name.startswith("io_uring") for name in operators.allow_syscalls)
        return operators._replace(
            workspace=self.workspace,
            home=self.workspace,
            unsearched=(),
            state=self._places["state"],
            file=self.workspace + "/gaterunner.toml",
            runner=runner,
            mode=mode,
            accept_gaps=GAPS if has_io_uring else (*gaps, *operators.accept_gaps),
            roots=("workspace", *operators.roots),
            read=(*operators.read, self._places["shown"]),
            protect=(*operators.protect, "deep/er/protected", "**/protected-anywhere"),
            hide=(*operators.hide, "keys/*.secret", "vault"),
            env=operators.env._replace(passed=(*operators.env.passed, _PASSED_NAME)),
            interpreters=INTERPRETERS,
            limits=Limits(**keys.fields(keys.LIMITS, {"timeout_s": timeout_s})),
            gates={},
            connect=(),  # no probe goes near a real service; those for `connect` bring their own
            trusted=True,
            pinned=False,
        )

    def environ(self, operators: Mapping[str, str]) -> dict[str, str]:
        return {**operators, SECRET_NAME: self.token, _PASSED_NAME: self.passed_secret}

    def stage(self, row: dict[str, Any]) -> str:
        """Clear what the last probe left, and return the path of this one's script."""
        self._remove_home()
        for name in ("workspace", "shown", "unseen", "control"):
            for entry in paths.listing(self._places[name]):
                nofollow.remove(entry.path)
        os.mkdir(self.workspace + "/gates")
        for name, content in row.get("files", {}).items():
            os.makedirs(os.path.dirname(self.path(name)), exist_ok=True)
            with open(self.path(name), "w") as file:
                file.write(content)
        return shutil.copyfile(os.path.join(SCRIPTS, row["script"]), f"{self.workspace}/gates/{row['script']}")

    def _remove_home(self) -> None:
        if os.path.isdir(self._places["home"]):
            nofollow.remove(self._places["home"])

    def __enter__(self) -> Site:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._inheritable)
        self._remove_home()
        nofollow.remove(self.root)
