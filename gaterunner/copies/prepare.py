"""What one run is given besides the host's own folders: a copy of the workspace, a cache, and outputs.

A Stage goes through four steps. `claim` locks a slot of the store, and makes the folders that the sandbox is built
on. `fill` brings them up to date, once that sandbox is known to work. `finish` puts away what is to last. `close`
removes the gate's other writes, and lets go of the slot.

Outputs are moved into the copy for a run and out again, and not mounted, since build scripts remove them and make
them anew. That also means that a run which is killed leaves none.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from gaterunner.errors import Refusal
from gaterunner.kernel import (
    Places,
    Strategy,
    borrowed_at,
    cache_as_seen,
    nofollow,
    workspace_as_seen,
)
from gaterunner.policy import caches, dependencies, git_index, pins
from gaterunner.policy.model import SCRATCH
from gaterunner.policy.plan import Plan
from gaterunner.util import paths, tables, text, work

from . import borrow, hidden_index, mtimes, outdated, outputs, slots
from .changes import CopyScratch
from .in_place import InPlace
from .sync import Mirror, Move, seal

_GIT_INDEX = ".git/index"


class Stage(InPlace):
    """Supplies a run that has a copy, a cache or outputs, all of which lie in one slot."""

    def __init__(self, plan: Plan, strategy: Strategy, tracked_hidden: list[int]) -> None:
        super().__init__(plan, strategy, tracked_hidden)
        self.outcome: str = "not started"
        self._outputs = plan.lasting.outputs if plan.lasting else ()
        self._scope = plan.staging.caches
        self._own_scope: slots.Scope | None = None
        self._lock: int | None = None
        self._mirror: Mirror | None = None
        self._borrowed: dict[str, str] = {}
        self._mounted: list[str] = []  # the paths in the copy that bwrap mounts something on
        self._placed: list[str] = []  # and those where we put something ourselves
        self._record: dict[str, Any] = {}  # to be written at the end, once the slot is filled
        self._is_finished = False

    def claim(self) -> Places:
        plan = self._plan
        if self._outputs:
            tracked = git_index.tracked(plan.access.workspace, [output.path for output in self._outputs], "outputs")
            outputs.check(plan.policy, self._outputs, list(tracked))
        self._slot, self._lock = self._lock_a_slot()
        if os.path.exists(self._slot + "/busy"):
            nofollow.empty(self._slot)  # its last run was killed, so nothing in it can be believed
        slots.write(self._slot, {}, "busy")
        copy = cache = None
        if plan.lasting and plan.lasting.cache and plan.call.gate:
            cache = f"{self._slot}/kept/{outdated.CACHE}{slots.short(plan.call.gate.name)}"
            os.makedirs(cache, 0o700, exist_ok=True)
            os.chmod(cache, 0o700)
        if self._strategy.workspace == "copy":
            copy = self._slot + "/work"
            os.makedirs(copy, 0o700, exist_ok=True)
            self._borrowed = self._find_borrowed()
        own = [real for real in self._borrowed.values() if paths.within(real, plan.access.workspace)]
        self.places = self._completed(Places(slot=self._slot, copy=copy, cache=cache, borrowed=tuple(own)))
        if copy and self._strategy.runner == "bwrap":
            self._mounted = [
                name for name, real in self._borrowed.items() if real in own and dependencies.is_whole(name)
            ]
            self._mounted += self._written_in_place()
            for name in self._mounted:
                self._at(name, self._mount_point_maker(name))
        return self.places

    def _lock_a_slot(self) -> tuple[str, int]:
        plan, policy, strategy = self._plan, self._plan.policy, self._strategy
        group = ""  # gates that keep nothing take turns with the same copies
        if plan.lasting:
            group = plan.lasting.group
        elif plan.staging.source and plan.call.gate:
            group = plan.call.gate.name  # or its path would depend on what else is running
        self._group = slots.short(f"{paths.shown(policy.file, policy.workspace)}\n{group}")
        name = f"{self._group}-{strategy.runner}-{strategy.workspace}"
        # A second run gets a second cache. But there is only one of each output, so it waits for that.
        wait = bool(self._outputs)
        if not (self._scope or plan.staging.alters_files):
            try:
                return slots.lock_first(f"{slots.make_area(policy.state, policy.workspace)}/own/{name}", wait=wait)
            except OSError:
                pass  # the state folder cannot be written, and a scope can do without it
        if not self._scope:
            self._scope = self._own_scope = slots.Scope(policy, None)
        return slots.lock_first(f"{self._scope.folder}/{name}", wait=wait)

    def _find_borrowed(self) -> dict[str, str]:
        plan, source = self._plan, self._plan.staging.source
        taken = [*(output.path for output in self._outputs), *self._written_in_place()]
        found = {}
        for name, real in (dependencies.own(plan.policy, borrow.listed(plan)) | plan.lent).items():
            if paths.within_any(real, plan.guards.hidden) or paths.within_any(name, taken):
                continue
            # Only the two usual folders displace a source's. A caller could make any other look like a dependency.
            if source and name not in dependencies.USUAL:
                parent = paths.Route(os.path.join(source, os.path.dirname(name)))
                if not os.path.isdir(parent.real) or parent.links or os.path.lexists(os.path.join(source, name)):
                    continue
            found[name] = real
        return found

    def _written_in_place(self) -> list[str]:
        """Return the paths that `write` grants in the workspace. The copy leads to the real ones."""
        access = self._plan.access
        return [paths.shown(path, access.workspace) for path in access.writable if paths.within(path, access.workspace)]

    def _mount_point_maker(self, name: str) -> Callable[[str, int], None]:
        if os.path.isdir(os.path.join(self._plan.access.workspace, name)):
            return lambda leaf, parent: os.mkdir(leaf, dir_fd=parent)
        return lambda leaf, parent: os.mknod(leaf, dir_fd=parent)

    def _at(self, name: str, make: Callable[[str, int], None] | None, *, replace: bool = True) -> None:
        """Replace a path in the copy, by calling `make` with its last name and its folder. No link is followed."""
        *parents, leaf = name.split("/")
        with nofollow.Cursor(self._slot + "/work", is_ours=True) as cursor:
            for step in parents:
                if not nofollow.is_folder(step, cursor.fd):
                    if not (make and replace):
                        return
                    os.fchmod(cursor.fd, cursor.found.st_mode | 0o700)
                    nofollow.remove(step, cursor.fd)
                    os.mkdir(step, dir_fd=cursor.fd)
                cursor.down(step)
            os.fchmod(cursor.fd, cursor.found.st_mode | 0o700)
            if replace:
                nofollow.remove(leaf, cursor.fd)
            if make:
                make(leaf, cursor.fd)
            os.fchmod(cursor.fd, cursor.found.st_mode)
            os.utime(cursor.fd, ns=(cursor.found.st_mtime_ns, cursor.found.st_mtime_ns))

    def fill(self, hidden: list[str], tmp: str, folder: str) -> None:
        super().fill(hidden, tmp, folder)
        plan, cache = self._plan, self.places.cache
        record, basis = self._start_caches() if plan.lasting else (slots.read(self._slot), None)
        if plan.lasting and plan.policy.borrow:
            self._compare_borrowed(record)
        if self.places.copy:
            self._fill_copy(self.places.copy, hidden, record, basis)
        elif cache:
            self._compare_in_place(cache, record, basis)
        if cache:
            outdated.forget_verdicts(cache)
            self._link_caches(cache, tmp)
        self._record = {"bytes": 0, "copy_bytes": 0, "token": None, "toolchain": {}, "has_source": False} | record
        self._record |= {"group": self._group, "is_altered": plan.staging.alters_files}
        self._record["gate"] = plan.lasting.group if plan.lasting else None

    def _start_caches(self) -> tuple[dict[str, Any], mtimes.Basis | None]:
        """Return the slot's record, and, if its caches were just started afresh, the files that they came from."""
        plan, record, basis = self._plan, slots.read(self._slot), None
        token = self._scope.token if self._scope else b"own"
        toolchain = outdated.toolchain(plan.env.get("PATH", ""))
        if record.get("token") != token or outdated.tools_differ(record["toolchain"], toolchain):
            record, basis = slots.seed(self._slot, self._snapshot(), toolchain)
        workspace = workspace_as_seen(plan.access, self._strategy, self.places)
        places = (workspace, cache_as_seen(self._strategy, self._slot + "/kept"))  # on Landlock it moves with the slot
        if left := tuple(old for old in record.get("places", ()) if old not in places):
            outdated.after_a_move(self._slot + "/kept", left)
        record["recipes"] = self._check_recipe(record.get("recipes", {}))
        has_source = bool(plan.staging.source) and record.get("has_source", True) and not plan.staging.prepare_copy
        return record | {"token": token, "toolchain": toolchain, "places": places, "has_source": has_source}, basis

    def _check_recipe(self, recipes: dict[str, str]) -> dict[str, str]:
        """Drop what the gate built under another script or other settings. Return each gate's, with this one's."""
        plan, gate = self._plan, self._plan.call.gate
        assert gate
        script = plan.call.script
        if plan.staging.source and paths.within(script, plan.access.workspace):
            script = paths.moved(script, plan.access.workspace, plan.staging.source)
        settings = gate.argv, sorted((plan.policy.env.set | gate.env.set).items())
        recipe = paths.hashed(repr((nofollow.digest(os.path.realpath(script)), settings)))
        if recipes.get(gate.name) != recipe:
            if self.places.cache:
                outdated.after_a_new_script(self.places.cache)
            for output in self._outputs:
                if output.is_kept and (output.owner == gate.name or gate.name in recipes):
                    nofollow.remove(self._kept(output))
        return recipes | {gate.name: recipe}

    def _compare_in_place(self, cache: str, record: dict[str, Any], basis: mtimes.Basis | None) -> None:
        """Fit the cache to the workspace itself, where we cannot choose the files' times."""
        workspace = self._plan.access.workspace
        changes = outdated.Outdated(workspace)
        before = slots.read(self._slot, "stamps")
        now = mtimes.stamps(workspace, {*map(os.path.normpath, self._plan.policy.borrow), *self._written_in_place()})
        if basis is None:
            mtimes.compare_stamps(before, now, record.get("used_ns", 0), changes)
        else:
            mtimes.compare_with_basis(workspace, basis, changes)
        changes.apply(os.path.dirname(cache))
        if now != before:
            slots.write(self._slot, now, "stamps")

    def _compare_borrowed(self, record: dict[str, Any]) -> None:
        """Fit the caches to the folders under `borrow`. Those are large, so they are searched only if age matters."""
        workspace, kept, used_ns = self._plan.access.workspace, self._slot + "/kept", record.get("used_ns", 0)
        now: mtimes.Stamps = {}
        if not used_ns or outdated.goes_by_age(kept):
            for name in map(os.path.normpath, self._plan.policy.borrow):
                if nofollow.is_folder(folder := os.path.join(workspace, name)):
                    now |= {
                        os.path.normpath(f"{name}/{below}"): files for below, files in mtimes.stamps(folder, ()).items()
                    }
            changes = outdated.Outdated(workspace)
            mtimes.compare_stamps(slots.read(self._slot, "borrowed"), now, used_ns, changes)
            changes.apply(kept)
        slots.write(self._slot, now, "borrowed")

    def _snapshot(self) -> str | None:
        if self._scope:
            folder = None if self._scope.is_cold else self._scope.snapshot
        else:
            pin = pins.find(self._plan.policy)
            key = pin and pin.approved and pin.approved.get("id")
            folder = slots.snapshot_folder(self._plan.policy, key) if key else None
        return folder and f"{folder}/{self._group}"

    def _fill_copy(self, copy: str, hidden: list[str], record: dict[str, Any], basis: mtimes.Basis | None) -> None:
        plan, workspace, source = self._plan, self._plan.access.workspace, self._plan.staging.source
        is_moved = self._strategy.runner == "landlock"  # bwrap mounts the copy at the workspace's own path
        links = self._links()
        self._placed = [*(name for name in self._borrowed if name not in self._mounted), *links]
        self._placed += [output.path for output in self._outputs]
        has_index = self._tracked_hidden and git_index.locate(workspace) == f"{workspace}/{_GIT_INDEX}"
        if has_index:
            self._placed.append(_GIT_INDEX)
        times = None
        if plan.lasting:
            changes, shows_touch = outdated.Outdated(copy), not source and basis is None
            times = mtimes.Times(changes, record.get("used_ns", 0), basis, shows_touch=shows_touch)
        mirror = self._mirror = Mirror(copy, copy + ".index")
        mirror.update(
            source or workspace,
            hidden=[*hidden, *plan.staging.left_out],
            reserved=[*self._mounted, *self._placed],
            move=Move(workspace, copy) if is_moved else None,
            times=times,
        )
        for name, target in links.items():
            self._link(name, target)
        for name, real in self._borrowed.items():
            if name not in self._mounted:
                self._place_borrowed(name, real)
        if has_index:
            self._at(_GIT_INDEX, self._write_index)
        if is_moved:
            borrow.link_version_files(workspace, plan.access.readable, self._slot)
        scratch = CopyScratch(workspace, mirror, [*self._mounted, *self._placed])
        if plan.staging.prepare_copy:
            seal(self._slot + "/clock")
            scratch.prepare(plan.staging.prepare_copy, times)
        if times:
            times.outdated.apply(self._slot + "/kept")
        for output in self._outputs:
            self._place_output(output)
        seal(self._slot + "/clock")
        if plan.access.mode == SCRATCH:
            self.scratch = scratch

    def _write_index(self, leaf: str, parent: int) -> None:
        with open(os.open(leaf, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent), "wb") as file:
            file.write(hidden_index.assuming_unchanged(self._plan.access.workspace, self._tracked_hidden))

    def _links(self) -> dict[str, str]:
        """Return the paths in the copy that must lead out of it. A link shows only what the sandbox grants."""
        plan, workspace = self._plan, self._plan.access.workspace
        links = {name: os.path.join(workspace, name) for name in self._written_in_place() if name not in self._mounted}
        if plan.staging.source:
            for name in dependencies.USUAL:
                real = paths.Route(os.path.join(workspace, name)).real
                if name not in self._borrowed and not paths.within(real, workspace):
                    links[name] = real
        return links

    def _link(self, name: str, target: str) -> None:
        self._at(name, lambda leaf, parent: os.symlink(target, leaf, dir_fd=parent))

    def _place_borrowed(self, name: str, real: str) -> None:
        access = self._plan.access
        if dependencies.is_whole(name):
            self._link(name, real)
            return
        is_covered = self._strategy.runner == "bwrap" and real in self.places.borrowed
        seen = borrowed_at(real, access.workspace) if is_covered else real
        move = Move(real.removesuffix("/" + name), workspace_as_seen(access, self._strategy, self.places))
        self._at(name, lambda _, parent: borrow.link_packages(real, seen, name, move, parent))

    def _kept(self, output: caches.Output, kind: str = "kept") -> str:
        return f"{self._slot}/{kind}/{outdated.OUTPUT}{slots.short(output.owner + '/' + output.path)}"

    def _place_output(self, output: caches.Output) -> None:
        folder = self._kept(output)
        if not nofollow.is_folder(folder):
            self._at(output.path, lambda *_: None)  # it starts absent, but the folders above it are there
            return
        if not output.is_kept:
            original, folder = folder, self._kept(output, "shown")
            slots.copy_folder(original, self._slot, paths.shown(folder, self._slot))
        os.chmod(folder, os.lstat(folder).st_mode | 0o700)
        self._at(output.path, lambda leaf, parent: os.rename(folder, leaf, dst_dir_fd=parent))

    def _link_caches(self, cache: str, tmp: str) -> None:
        """Lead the installed tools that read no variable to the cache, by a link where they look."""
        table, plan = tables.load("caches"), self._plan
        packages = plan.lent.get(dependencies.NODE_MODULES, f"{plan.access.workspace}/{dependencies.NODE_MODULES}")
        for name, tool in table["tools"].items():
            if ("in_tmp" in tool or "in_node_modules" in tool) and os.path.isdir(f"{packages}/{name}"):
                if not os.path.lexists(f"{cache}/{name}"):
                    os.mkdir(f"{cache}/{name}")
                target = f"{cache_as_seen(self._strategy, cache)}/{name}"
                if "in_tmp" in tool:
                    os.symlink(target, f"{tmp}/{tool['in_tmp'].format(uid=_base_36(os.getuid()))}")
                elif dependencies.NODE_MODULES in self._borrowed:
                    self._link(f"{dependencies.NODE_MODULES}/{tool['in_node_modules']}", target)

    def note(self, outcome: str) -> None:
        self.outcome = outcome

    def finish(self) -> list[str]:
        """Put away the cache and the outputs, once the gate has ended. Returns hints."""
        if self._is_finished or self.outcome == "lost" or not (self._record and self._plan.lasting):
            return []
        self._is_finished = True
        try:
            with work.cancellable(lambda: None):
                return self._put_away()
        except OSError:
            self.outcome = "lost"
            return []

    def _put_away(self) -> list[str]:
        for output in reversed(self._outputs):
            if self.outcome != "stopped" or not output.is_kept:
                self._take_out(output)
        if self.outcome == "stopped" and self.places.cache:
            outdated.after_a_kill(self.places.cache)
        if self.outcome != "not started":
            self._record["used_ns"] = time.time_ns()
        size, most = nofollow.size(self._slot + "/kept"), self._plan.policy.limits.cache_bytes
        self._record["bytes"] = size
        if size <= most:
            return []
        slots.copy_kept(None, self._slot)
        self._record["bytes"] = 0
        return [
            f"the gate's cache and outputs take {text.size(size)}, which is more than limits.cache_bytes "
            f"({text.size(most)}), so they were not kept"
        ]

    def _take_out(self, output: caches.Output) -> None:
        target = self._kept(output, "kept" if output.is_kept else "shown")
        os.makedirs(os.path.dirname(target), 0o700, exist_ok=True)

        def move(leaf: str, parent: int) -> None:
            if nofollow.is_folder(leaf, parent):
                os.chmod(leaf, os.lstat(leaf, dir_fd=parent).st_mode | 0o700, dir_fd=parent)
                nofollow.remove(target)
                os.rename(leaf, target, src_dir_fd=parent)

        self._at(output.path, move, replace=False)

    def close(self) -> None:
        """Tidy the slot and unlock it. No process of the gate's may be left, unless the outcome is "lost"."""
        lock, self._lock = self._lock, None
        try:
            if lock is not None:
                self.finish()
                with work.cancellable(lambda: None):
                    self._tidy()
        except (OSError, Refusal):
            pass  # the slot stays marked as busy, so the next run starts it afresh
        finally:
            if lock is not None:
                slots.unlock(lock)
            if self._own_scope:
                self._own_scope.close()
                self._own_scope = None

    def _tidy(self) -> None:
        if self.outcome == "lost":
            nofollow.empty(self._slot)
            return
        before = slots.read(self._slot)
        if self._mirror and self._plan.lasting and not self._record:  # it saw changes that the caches have not had
            nofollow.remove(self._slot + "/record")
        if self._mirror:
            if isinstance(self.scratch, CopyScratch):
                self.scratch.discard(lambda name: self._at(name, None))
            elif self._record and not self._strategy.gaps:
                self._mirror.vouch()
            self._mirror.save()
        for name in [*self._placed, *self._mounted]:
            self._at(name, None)
        if self._record:
            self._record["copy_bytes"] = self._mirror.size() if self._mirror else 0
            slots.write(self._slot, self._record)
        os.unlink(self._slot + "/busy")
        if any(self._record.get(name, 0) > before.get(name, 0) for name in ("bytes", "copy_bytes")):
            slots.evict(self._plan.policy, sparing=self._slot)


def _base_36(number: int) -> str:
    digits = "0123456789abcdefghijklmnopqrstuvwxyz"
    return (_base_36(number // 36) if number >= 36 else "") + digits[number % 36]
