"""The gate's own process, from the fork to the exec: confine, check, report, wait."""

from __future__ import annotations

import _socket
import ctypes
import errno
import os
import resource
import stat
from _struct import pack

from . import linux, wire
from .linux import SetupError, call, prctl, signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal, NoReturn

    from .messages import BrokerSpec, Command, LandlockRules, SandboxSpec

# The server and the monitors end when their lifeline closes. Dying first would orphan a gate.
IGNORED = (signals.SIGHUP, signals.SIGINT, signals.SIGPIPE, signals.SIGTERM)

GO = b"!"

_NEW_LISTENER = 8
_WAIT_KILLABLE_RECV = 32  # Linux 5.19: once the broker has a call, a signal no longer interrupts it


def start(spec: SandboxSpec, link: wire.Socket, stdout: int, stderr: int, user: int | None) -> NoReturn:
    """Start the gate's process as the monitor's child, and exit. Call this in a fork of the monitor.

    A gate needs a session of its own, so that it has no terminal and shares no process group with a stranger.
    But Linux denies setsid and setpgrp to a session's leader, and test harnesses call them. So this process
    leads the session, and the gate's is its sibling: CLONE_PARENT is a fork whose child goes to our parent.
    """
    try:
        os.setsid()
        if not linux.fork(linux.CLONE_PARENT):
            _become(spec, link, stdout, stderr, user)
    except OSError as error:
        link.sendall(os.fsencode(str(error)))
    finally:
        os._exit(0)


def _become(spec: SandboxSpec, link: wire.Socket, stdout: int, stderr: int, user: int | None) -> NoReturn:
    try:
        try:
            for target, fd in enumerate((os.open("/dev/null", os.O_RDONLY), stdout, stderr)):
                os.dup2(fd, target)
            listeners = _confine(spec, spec["seccomp"], user) if spec["seccomp"] else []
            prctl(linux.PR_SET_PDEATHSIG, signals.SIGKILL)
            if spec["traced"]:
                linux.libc.prctl(linux.PR_SET_PTRACER, ctypes.c_long(-1), None, None, None)  # for Yama
            for number in IGNORED:
                signals.signal(number, signals.SIG_DFL)
            signals.pthread_sigmask(signals.SIG_SETMASK, [])
        except (SetupError, OSError) as error:
            link.sendall(os.fsencode(str(error)))
        else:
            # The filter spares a sendmsg with MSG_EOR. The broker cannot answer until it has got this one.
            wire.send_descriptors(link, b"confined", listeners, _socket.MSG_EOR)
            _exec(link)
    finally:
        os._exit(127)


def _exec(link: wire.Socket) -> None:
    command: Command | None = wire.receive(link)
    if command and link.recv(1) == GO:
        cwd, argv, env = command
        step: Literal["cwd", "exec"] = "cwd"
        try:
            os.chdir(cwd)
            step = "exec"
            os.execve(argv[0], argv, env)
        except OSError as error:
            wire.send(link, (step, str(error.strerror)))


def _confine(spec: SandboxSpec, program: bytes, user: int | None) -> list[int]:
    if user is not None:
        call("setns", user, 0)
    linux.drop_capabilities()
    for name, limit in spec.get("rlimits", {}).items():
        hard = resource.getrlimit(getattr(resource, name))[1]
        if hard == resource.RLIM_INFINITY or limit < hard:
            resource.setrlimit(getattr(resource, name), (limit, limit))
    if spec["landlock"]:
        _apply_landlock(spec["landlock"])
    listeners = _apply_seccomp(program, spec["broker"])
    _check(spec)
    return listeners


def _apply_landlock(rules: LandlockRules) -> None:
    attributes = pack("3Q", rules["handled"], rules.get("denied_ports", 0), rules["scoped"])
    ruleset = call("landlock_create_ruleset", attributes, len(attributes), 0)

    def grant(fd: int, rights: int) -> None:
        mode = os.fstat(fd).st_mode
        if not stat.S_ISDIR(mode):
            rights &= rules["file_rights"]
        if rights and not stat.S_ISLNK(mode):
            call("landlock_add_rule", ruleset, 1, pack("=Qi", rights, fd), 0)
        os.close(fd)

    for path, rights, required in rules["paths"]:
        try:
            grant(linux.open_exact(path), rights)
        except (FileNotFoundError, PermissionError):
            if required:
                raise
    call("landlock_restrict_self", ruleset, 0)


def _apply_seccomp(program: bytes, broker: BrokerSpec | None) -> list[int]:
    """Install the filter, and return its listener if it has one."""
    if not broker:
        _install(program, 0)
        return []
    try:
        return [_install(program, _NEW_LISTENER | _WAIT_KILLABLE_RECV)]
    except OSError:
        pass
    try:
        return [_install(program, _NEW_LISTENER)]
    except OSError:  # a process can have only one listener, and some container runtimes and WSL hold it
        if "fallback" not in broker:
            raise
    _install(broker["fallback"], 0)
    return []


def _install(program: bytes, flags: int) -> int:
    code = ctypes.create_string_buffer(program)
    return call("seccomp", 1, flags, pack("HP", len(program) // 8, ctypes.addressof(code)))


def _check(spec: SandboxSpec) -> None:
    if any(linux.capabilities()) or prctl(linux.PR_GET_NO_NEW_PRIVS) != 1:
        raise SetupError("the gate's process kept privileges")
    if prctl(linux.PR_GET_SECCOMP) != 2:
        raise SetupError("the seccomp filter did not take effect")
    if spec["landlock"]:
        try:
            os.mknod(spec["folders"][-1] + "/canary", stat.S_IFBLK, 0)
        except OSError as error:
            if error.errno == errno.EACCES:  # Landlock's answer, which comes before the kernel's own EPERM
                return
        raise SetupError("the Landlock rules did not take effect")
