"""What this host offers and lacks, each lack with its remedy."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from gaterunner.errors import Refusal
from gaterunner.kernel import ABI_SOCKET_FILES, bwrap_remedy, libseccomp_version, linux
from gaterunner.ledger import reader
from gaterunner.ledger.store import AFRESH, LedgerError
from gaterunner.policy import environment
from gaterunner.policy.model import DANGER, GAPS, MODES, READ_ONLY, Policy
from gaterunner.session.core import Session
from gaterunner.util import paths, state

from . import install_checks
from .limits import hard_limits

Check = dict[str, Any]

_APPARMOR = (
    "AppArmor restricts user namespaces, as on Ubuntu 24.04. As root, put `abi <abi/4.0>, profile bwrap "
    "/usr/bin/bwrap flags=(unconfined) { userns, }` in /etc/apparmor.d/bwrap and run `systemctl reload apparmor`"
)
_CONTAINER = (
    "a container's default profiles deny them. Rely on Landlock, or start the container with --security-opt "
    "seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
)
_WSL = "WSL 1 has neither namespaces nor Landlock: use WSL 2 (`wsl --set-version NAME 2`), and `wsl --update`"
_TOO_OLD = "this bwrap is too old; install version 0.6.1 or later, or name one with GATERUNNER_BWRAP"
_BROKEN = "user namespaces work, so the fault lies with this bwrap; install it again, or set GATERUNNER_BWRAP"
_CLONE_NEWUSER = 0x10000000
# What bwrap says where AppArmor or a container lets a namespace be made, and then withholds what it is for.
_WITHHELD = re.compile(r"(?i)(uid map|gid map|RTM_NEW\w+|mount|namespace|make / slave).*(denied|not permitted)")
# The first whose file holds the text explains why user namespaces fail.
_CAUSES = (
    ("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", _APPARMOR),
    ("/proc/sys/kernel/unprivileged_userns_clone", "0\n", "as root: sysctl kernel.unprivileged_userns_clone=1"),
    ("/proc/sys/user/max_user_namespaces", "0\n", "as root: sysctl user.max_user_namespaces=15000"),
)


def report(policy: Policy, problem: Refusal | None) -> dict[str, Any]:
    """`problem` is why the real policy did not load, if `policy` only stands in for it."""
    with Session(policy, standby=False, record=False) as session:
        checks = [*_host(session), *_interpreters(session), _state(policy), *_ledger(policy)]
    if problem:
        checks.append(_check("policy", False, problem.code, problem.message))
    modes = {mode: _mode(policy, mode) for mode in MODES if mode != DANGER}
    works = policy.mode == DANGER or modes[policy.mode]["usable"]
    runner = None if policy.mode == DANGER else modes[policy.mode]["runner"]
    return {
        "ok": works and not problem,
        "checks": checks,
        "modes": modes,
        "limits": hard_limits(runner, os.environ, policy.limits),
        "warnings": install_checks.warnings(policy),
    }


def _check(name: str, ok: object, found: str, remedy: str | None) -> Check:
    return {"name": name, "ok": bool(ok), "found": found, "remedy": None if ok else remedy}


def _host(session: Session) -> Iterator[Check]:
    host, system = session.kernel.host, os.uname()
    is_wsl = "microsoft" in system.release.lower()
    yield _check("kernel", True, f"Linux {system.release} on {system.machine}, Python {sys.version.split()[0]}", None)
    yield _landlock(host.abi, is_wsl)
    yield from _bwrap_and_namespaces(session, is_wsl)
    try:
        yield _check("libseccomp", True, libseccomp_version(), None)
    except linux.SetupError as error:
        yield _check("libseccomp", False, "none", str(error))
    strace = session.kernel.helper("strace")
    yield _check("strace", strace, strace or "none", "only `run --trace` needs it: install the strace package")


def _landlock(abi: int, is_wsl: bool) -> Check:
    if not abi:
        remedy = "it needs Linux 5.13, landlock among lsm= at boot, and in a container Docker 23"
        return _check("Landlock", False, "none", _WSL if is_wsl else remedy)
    remedy = "the Landlock runner denies Unix sockets below ABI 9, unless the gap host-sockets is accepted"
    return _check("Landlock", abi >= ABI_SOCKET_FILES, f"ABI {abi}", remedy)


def _bwrap_and_namespaces(session: Session, is_wsl: bool) -> Iterator[Check]:
    """bwrap is really tried. If it fails, user namespaces are blamed only where there is evidence against them."""
    host = session.kernel.host
    version = bwrap_version(host.bwrap) if host.bwrap else None
    failure = _bwrap_failure(session.policy) if version else None
    refusal = None if version and not failure else user_namespace_refusal()
    if failure and not refusal and _WITHHELD.search(failure):
        refusal = f"made, but of no use: {failure}"
    if not version:
        yield _check("bwrap", False, f"{host.bwrap}, does not run" if host.bwrap else "none", bwrap_remedy(host))
    elif failure and not refusal:
        remedy = _TOO_OLD if "Unknown option" in failure else _BROKEN
        yield _check("bwrap", False, f"{host.bwrap}, {version}, fails: {failure}", remedy)
    else:
        yield _check("bwrap", True, f"{host.bwrap}, {version}", None)
    yield _check("user namespaces", not refusal, refusal or "available", namespace_remedy(is_wsl))


def bwrap_version(bwrap: str) -> str | None:
    try:
        done = subprocess.run([bwrap, "--version"], stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.decode(errors="replace").strip() or None


def _bwrap_failure(policy: Policy) -> str | None:
    """Why bwrap cannot build the plainest sandbox, in its own words if it had any."""
    problem: str | None = _mode(policy._replace(runner="bwrap"), READ_ONLY)["problem"]
    if problem and (own_words := re.search(r"bwrap failed \((.*)\)", problem, re.DOTALL)):
        return own_words[1]
    return problem


def user_namespace_refusal() -> str | None:
    """Why this process may not make a user namespace, if it may not. A child finds out by trying."""
    if not (pid := os.fork()):
        try:
            linux.call("unshare", _CLONE_NEWUSER)
        except OSError as error:
            os._exit(error.errno or 1)
        finally:
            os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return f"denied ({os.strerror(abs(code))})" if code else None


def namespace_remedy(is_wsl: bool, root: str = "") -> str:
    """`root` stands in for / in the files that are consulted."""
    for file, text, remedy in _CAUSES:
        if paths.peek(root + file) == text:
            return remedy
    if any(os.path.exists(root + marker) for marker in ("/.dockerenv", "/run/.containerenv")):
        return _CONTAINER
    return _WSL if is_wsl else "an outer sandbox may deny them; without them, the Landlock runner is used"


def _interpreters(session: Session) -> Iterator[Check]:
    plan = session.kernel.planner.outline(session.policy.mode)
    for extension, name in session.policy.interpreters.items():
        try:
            yield _check(extension, True, environment.find_interpreter(name, plan.env["PATH"], plan.access), None)
        except Refusal as refusal:
            yield _check(extension, False, "none", refusal.message)


def _state(policy: Policy) -> Check:
    try:
        found = os.stat(state.make(policy.state))
    except OSError as error:
        return _check("state", False, f"{policy.state}: {error.strerror}", "set XDG_STATE_HOME to a writable folder")
    if not os.access(policy.state, os.W_OK):
        return _check("state", False, f"{policy.state}, read-only", "set XDG_STATE_HOME to a writable folder")
    is_private = found.st_uid == os.geteuid() and not found.st_mode & 0o077
    return _check("state", is_private, policy.state, "others can enter it: make it your own, and chmod 700 it")


def _ledger(policy: Policy) -> Iterator[Check]:
    try:
        with reader.snapshot(policy.state):
            pass
    except LedgerError as error:
        yield _check("ledger", False, str(error), f"no call is recorded; {AFRESH}")


def _mode(policy: Policy, mode: str) -> dict[str, Any]:
    """What a call in this mode would get, found by building that sandbox."""
    # With every gap accepted, those that are not can be named. Accepting host-sockets would open it.
    for gaps in (policy.accept_gaps, (*policy.accept_gaps, *(gap for gap in GAPS if gap != "host-sockets"))):
        with Session(policy._replace(accept_gaps=gaps), standby=False, record=False) as session:
            try:
                strategy = session.kernel.rehearse(session.kernel.planner.outline(mode))
            except Refusal as refusal:
                problem = refusal.message
                continue
        flags = " ".join(f"--accept-gap {gap}" for gap in strategy.gaps if gap not in policy.accept_gaps)
        remedy = f"refused until bwrap works, or the operator accepts the gaps: {flags}" if flags else None
        return {
            "usable": not flags,
            "runner": strategy.runner,
            "workspace": strategy.workspace,
            "gaps": strategy.gaps,
            "problem": remedy,
        }
    return {"usable": False, "runner": None, "workspace": None, "gaps": (), "problem": problem}
