"""Moving one path into the quarantine, and telling the operator how to get it back. See quarantine.py."""

from __future__ import annotations

import os
import shlex
import shutil
import stat
from contextlib import suppress

from gaterunner.kernel import nofollow
from gaterunner.kernel.launcher.linux import open_exact
from gaterunner.policy.plan import Plan
from gaterunner.util import paths, state, text

# Copying to another file system takes time and room, and the gate chose how much.
_MOST_COPIED_BYTES = 64 << 20
_MOST_COPIED_ENTRIES = 200  # also keeps shutil, which recurses, off a deep tree
_LONGEST_KEPT_PATH = 255  # a longer one keeps only its last name in the quarantine
_MESSAGE_CHARACTERS = 3000  # no further path is listed once a message is this long


def move_aside(path: str, plan: Plan, run_id: str) -> str | OSError:
    """Rename it where it lies, which is sure and at once; then take it out of the workspace, if that works.

    Returns where it now is, or why it is still in place.
    """
    folder, name = os.path.split(path)
    aside = f".moved-{os.urandom(6).hex()}"  # not made from `name`, which may be as long as a name can be
    try:
        parent = open_exact(folder)  # an overlapping run's gate could swap a folder on the way for a link
    except OSError as error:
        return error
    near = f"/proc/self/fd/{parent}"
    try:
        _unlock(near)
        os.rename(name, aside, src_dir_fd=parent, dst_dir_fd=parent)
    except OSError as error:
        return error
    else:
        with suppress(OSError):
            target = _place_in_quarantine(path, aside, plan, run_id)
            _take_out(f"{near}/{aside}", target)
            return target
        return os.path.join(folder, aside)
    finally:
        os.close(parent)


def _unlock(folder: str) -> None:
    if not os.access(folder, os.W_OK | os.X_OK):
        os.chmod(folder, stat.S_IMODE(os.stat(folder).st_mode) | 0o700)


def _place_in_quarantine(path: str, unique: str, plan: Plan, run_id: str) -> str:
    relative = paths.shown(path, plan.access.workspace).strip("/")
    *folders, name = relative.split("/")
    if len(relative) > _LONGEST_KEPT_PATH:
        folders = [unique]
    # Through no link: what went into the quarantine a moment ago may be one.
    root = state.make(plan.policy.state, "quarantine", run_id)
    target = os.path.join(root, *folders, name)
    if os.path.realpath(target) != target or os.path.lexists(target):
        return os.path.join(root, unique)
    return os.path.join(state.make(root, *folders), name)


def _take_out(source: str, target: str) -> None:
    try:
        os.rename(source, target)
    except OSError:
        if not _is_small(source):
            raise
        shutil.move(source, target)


def _is_small(path: str) -> bool:
    total = os.lstat(path).st_size
    for count, found in enumerate(nofollow.entries(path)):
        total += found.st_size if found else _MOST_COPIED_BYTES
        if count >= _MOST_COPIED_ENTRIES:
            return False
    return total <= _MOST_COPIED_BYTES


def describe(moves: dict[str, str | OSError], unchecked: dict[str, str], workspace: str) -> str:
    """Say what the sweep found. What is still in place comes first, since that needs the operator."""
    stuck = {path: why.strerror or "" for path, why in moves.items() if isinstance(why, OSError)}
    moved = {path: place for path, place in moves.items() if isinstance(place, str)}
    sentences = []
    if stuck:
        sentences.append(
            "the sweep of protected paths is incomplete: this appeared while the gate ran and could NOT be moved, "
            f"so remove it unless it is yours: {_with_reasons(stuck, workspace)}"
        )
    if unchecked:
        sentences.append(
            "the sweep of protected paths is incomplete: this could not be checked, "
            f"so look for new files there: {_with_reasons(unchecked, workspace)}"
        )
    if moved:
        sentences.append(_moved(moved, workspace))
    return text.line("; ".join(sentences))


def _with_reasons(reasons: dict[str, str], workspace: str) -> str:
    return text.listed([f"{_short(path, workspace)} ({why[:300]})" for path, why in reasons.items()], most=5)


def _short(path: str, workspace: str) -> str:
    """Shorten a long path. It is cut between names, so that no half of a secret escapes the mask."""
    names = paths.shown(path, workspace).split("/")
    return "/".join([*names[:3], "...", names[-1]] if len(names) > 10 else names)


def _moved(moved: dict[str, str], workspace: str) -> str:
    names: list[str] = []
    commands: list[str] = []
    for path, place in moved.items():
        names.append(f"{_short(path, workspace)} (moved to {place})")
        commands.append(shlex.join(["mv", "-nT", place, path]))
        if sum(map(len, names + commands)) > _MESSAGE_CHARACTERS:
            break
    rest = f" and {len(moved) - len(names)} more" if len(moved) > len(names) else ""
    return (
        f"a protected path appeared while the gate ran: {', '.join(names)}{rest}; "
        "to let gates create it, list it under `write`; "
        f"if it is yours, put it back with: {' && '.join(commands)}"
    )
