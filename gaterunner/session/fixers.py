"""Decide whether a fixer's writes are whole, have the kernel copy them back, and say what became of them.

Nothing here can let more through: `kernel/writeback.py` checks each path against the policy itself.
"""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress

from gaterunner.kernel import Run, Scratch, leftovers, nofollow, writeback
from gaterunner.policy import git_index, globs
from gaterunner.policy.plan import Plan
from gaterunner.result import Change, Result
from gaterunner.util import paths, tables, text

from . import backups
from .changes import MAX_CHANGES

Changes = dict[str, str]  # each path, and whether it was "added", "modified" or "deleted"
_SHELL_SIGNAL_EXITS = range(129, 193)  # a shell exits with 128+N if its last command was killed by signal N
_NEARLY_FULL_BYTES = 1 << 16
_NOT_KEPT = "the fixer exited 0, but its writes could not be kept, so the workspace is as it was"


def collect(run: Run, result: Result) -> Result:
    """Return the result with each write marked that was kept, and with hints about the rest."""
    plan, scratch = run.plan, run.scratch
    if not scratch or plan.staging.alters_files:
        return result
    patterns = plan.call.gate.keep if plan.call.gate else ()
    changes = scratch.all_changes()
    wanted: Changes = {}
    dropped: Changes = {}
    for path, kind in changes:
        if not any(globs.covers(pattern, path) for pattern in patterns):
            dropped[path] = kind
        elif not _is_folder(scratch, path):
            wanted[path] = kind
    kept, hints = _keep(plan, scratch, wanted, dropped, result) if wanted else ({}, [])
    if result.status == "passed":
        hints += _dropped_edits(plan, [path for path, kind in dropped.items() if kind != "added"])
        if kept is None:
            result = result._replace(status="failed", code="NOT_KEPT", message=_NOT_KEPT)
    result = result._replace(hints=result.hints + list(map(text.line, hints)))
    if not wanted:
        return result
    # A long list is cut, and what reached the workspace matters most.
    listed = sorted(sorted(changes, key=lambda change: change[0] not in wanted)[:MAX_CHANGES])
    return result._replace(changes=[Change(path, kind, kept=path in (kept or ())) for path, kind in listed])


def _keep(
    plan: Plan, scratch: Scratch, wanted: Changes, dropped: Changes, result: Result
) -> tuple[Changes | None, list[str]]:
    """Return the changes that were kept, or None if they had to be refused, and hints."""
    if why := _sign_of_damage(scratch, wanted, result) or _half_of_a_move(scratch, wanted, dropped):
        return None, [f"nothing was kept, since {why}"]
    try:
        backup = backups.new_folder(plan.policy.state, scratch.workspace, result.run_id)
        for old in backups.expired(plan.policy.state):
            leftovers.remove(old)
        writeback.apply(plan, scratch, wanted, backup)
    except OSError as error:
        return None, [f"nothing was kept, since the files could not be written: {error.strerror}"]
    except writeback.NotKept as refusal:
        by_reason: dict[str, list[str]] = {}
        # A tracked file is source, even if it is named like a by-product, as src/build/steps.py is.
        tracked = git_index.tracked(scratch.workspace, list(refusal.reasons), "refused")
        # A formatter rewrites the settings files too. No fixer may keep those, so they are like paths outside `keep`.
        judges = [
            path for path, why in refusal.reasons.items() if (why, wanted[path]) == (writeback.IS_A_JUDGE, "modified")
        ]
        for path, why in refusal.reasons.items():
            if path in tracked or not _is_by_product(path):
                by_reason.setdefault(why, []).append(path)
        if any(path not in judges for names in by_reason.values() for path in names):
            hints = [f"not kept, since {why}: {_listed(names)}" for why, names in by_reason.items()]
            return None, [*hints, "a fixer's writes are kept all or none; run it again without those paths"]
        rest = {path: kind for path, kind in wanted.items() if path not in refusal.reasons}
        dropped = dropped | {path: wanted[path] for path in refusal.reasons}
        kept, hints = _keep(plan, scratch, rest, dropped, result) if rest else ({}, [])
        return kept, [f"not kept, since {writeback.IS_A_JUDGE}: {_listed(judges)}", *hints] if judges else hints
    if all(kind == "added" for kind in wanted.values()):
        os.rmdir(backup)
        return wanted, []
    return wanted, [f"the files that it replaced or deleted are kept for {backups.DAYS} days in {backup}"]


def _sign_of_damage(scratch: Scratch, wanted: Changes, result: Result) -> str | None:
    """Say why a file may have been cut short, if one may. A fixer that exits 1 has finished, and may have fixed much.

    The death of a tool below the gate's script cannot be seen from outside, so its traces are looked for.
    """
    if result.status == "stopped" or result.signal:
        return "the gate did not run to its end"
    if result.exit_code in _SHELL_SIGNAL_EXITS:
        return f"exit {result.exit_code} means that a signal killed its tool, perhaps half way through a file"
    table = tables.load("fixers")
    for sign in table["signs_of_damage"]:
        if said := re.search(sign, result.stderr.text, re.MULTILINE):
            return f"it printed {text.quoted(said[0].strip())}, so a file may have been cut short"
    disk = os.statvfs(scratch.work)
    if disk.f_blocks and (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize < _NEARLY_FULL_BYTES:
        return "the disk is full, so a file may have been cut short"
    if result.exit_code and (emptied := [path for path in wanted if _was_emptied(scratch, path)]):
        return f"it failed after it had emptied {_listed(emptied)}; if that is right, empty the file yourself"
    return None


def _was_emptied(scratch: Scratch, path: str) -> bool:
    """Whether the gate left no byte of a file that held more than white space."""
    return _size(scratch.work, path) == 0 and bool(paths.peek(os.path.join(scratch.workspace, path)).strip())


def _half_of_a_move(scratch: Scratch, wanted: Changes, dropped: Changes) -> str | None:
    """Say which dropped writes may hold the content of a file that would be deleted, if any may."""
    deleted = [path for path, kind in wanted.items() if kind == "deleted"]
    if not deleted:
        return None
    lost = {paths.peek(os.path.join(scratch.workspace, path)) for path in deleted} - {""}
    homes = []
    for path, kind in dropped.items():
        if kind == "deleted" or _size(scratch.work, path) is None:
            continue
        content = paths.peek(os.path.join(scratch.work, path))
        if _is_by_product(path) and content not in lost:
            continue
        if kind == "added" or any(old in content for old in lost):  # a file that is renamed may be edited too
            homes.append(path)
    if homes:
        return f"it deleted {_listed(deleted)} and wrote {_listed(homes)}, which cannot be kept: that may be a rename"
    return None


def _is_by_product(path: str) -> bool:
    """Whether it lies where tools write in passing, as in .git or a cache."""
    patterns = tables.load("fixers")["by_products"]
    return any(globs.covers(f"**/{pattern}", path) for pattern in patterns)


def _size(root: str, path: str) -> int | None:
    """Return the size of a regular file, or None for anything else."""
    with suppress(OSError):
        found = os.lstat(os.path.join(root, path))
        if stat.S_ISREG(found.st_mode):
            return found.st_size
    return None


def _is_folder(scratch: Scratch, path: str) -> bool:
    """Whether the path is a folder wherever it exists. Only files are copied back."""
    places = [os.path.join(root, path) for root in (scratch.work, scratch.workspace)]
    present = list(filter(os.path.lexists, places))
    return bool(present) and all(map(nofollow.is_folder, present))


def _dropped_edits(plan: Plan, edited: list[str]) -> list[str]:
    edited = [path for path in edited if not paths.within(path, ".git")]
    tracked = list(git_index.tracked(plan.access.workspace, edited, "edited")) if edited else []
    if not tracked:
        return []
    return [
        f"the gate passed after editing {_listed(tracked)}, but scratch mode dropped those edits, so the verdict may "
        "not hold for the files as they are. A check should not fix (as with --fix); a fixer needs `keep`"
    ]


def _listed(names: list[str]) -> str:
    return text.listed([text.quoted(name) for name in names])
