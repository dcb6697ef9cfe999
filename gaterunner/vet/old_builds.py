"""Find the old build, or the installed copy, that a gate loaded in place of a source file."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property

from gaterunner.languages import is_code
from gaterunner.trees.snapshots import LINK, Files
from gaterunner.util import paths

from .runs import stand_ins
from .runs.executor import Executor
from .runs.stand_ins import Source
from .runs.tracing import Trace

_MOST_BYTES = 128 << 20  # of a product. What lies beyond is not searched
_MOST_SOURCE_BYTES = 1 << 20
_MOST_NEIGHBOURS = 10


class OldBuilds:
    """The files that one run of a gate read, that may be builds, and that no gate had made."""

    def __init__(self, executor: Executor, gate: str, trace: Trace) -> None:
        self._executor, self._approved = executor, executor.approved
        self._gate, self._trace = gate, trace
        # With warm caches a gate may use a file and not open it. It opened that file when the caches were made.
        self._opened = {*(self._trace.opened or ()), *executor.builds.opened.get(self._gate, ())}
        self._neighbours: dict[tuple[str, str], str | None] = {}

    @cached_property
    def ignored(self) -> Files:
        """The ignored files among them."""
        return {
            path: entry
            for path, entry in self._executor.ignored.items()
            if (self._trace.opened is None or path in self._opened) and path not in self._trace.written
        }

    @cached_property
    def _places(self) -> dict[str, str]:
        """All of them, each with the path at which its content lies."""
        builds, stored, contents = self._executor.builds, self._approved.ignored, self._approved.contents
        found = dict(self.ignored)
        # Tests may do without an extension, and say nothing. In the workspace they load it all the same.
        for path in builds.unneeded:
            if stand_ins.is_stored_compiled(path, stored[path], contents):
                found[path] = stored[path]
        places = {path: contents.path(entry.digest) for path, entry in found.items() if entry.mode != LINK}
        for path in sorted(self._opened):
            folder, name = os.path.split(path)
            if folder in builds.installs:
                places[path] = os.path.join(builds.installs[folder], name)
        return places

    def standing_in_for(self, path: str) -> str | None:
        """Return one of these files that was made from the approved version of this source file, or None."""
        if tracked := self._tracked_build_of(path):
            return tracked
        if not self._places:
            return None
        found = self._made_from([path]) if path in self._approved.files else None
        if found or not is_code(path) or self._trace.may_have_opened(path):
            return found
        # A new file is in no old build, and a short one cannot be recognised. Its neighbours can tell for it.
        kind = os.path.dirname(path), os.path.splitext(path)[1]
        if kind not in self._neighbours:
            self._neighbours[kind] = self._made_from(self._unopened_code_in(*kind))
        return self._neighbours[kind]

    def _tracked_build_of(self, path: str) -> str | None:
        """Return a build of this source file that git tracks, and that the gate opened in its place."""
        files, contents = self._approved.files, self._approved.contents
        if not self._tracked or path not in files or path in self._opened or stand_ins.is_in_build_folder(path):
            return None
        source = Source(path, _head(contents.path(files[path].digest), _MOST_SOURCE_BYTES))
        for product in self._tracked:
            if source.is_wholly_in(product, _head(contents.path(files[product].digest), _MOST_BYTES)):
                return product
        return None

    @cached_property
    def _tracked(self) -> list[str]:
        unbuilt = sorted(self._opened.intersection(self._approved.files) - self._trace.written)
        return [path for path in unbuilt if stand_ins.is_in_build_folder(path) and is_code(path)]

    def _unopened_code_in(self, folder: str, extension: str) -> list[str]:
        """Return some code files of a folder that the gate never opens, unless it opens one with this extension."""
        code = [path for path in self._approved.files if os.path.dirname(path) == folder and is_code(path)]
        if any(path in self._opened and path.endswith(extension) for path in code):
            return []
        return [path for path in code if path not in self._opened][:_MOST_NEIGHBOURS]

    def _made_from(self, names: Iterable[str]) -> str | None:
        files, contents = self._approved.files, self._approved.contents
        for name in names:
            source = Source(name, _head(contents.path(files[name].digest), _MOST_SOURCE_BYTES))
            for product in sorted(self._places, key=lambda product: not source.is_named_like(product)):
                is_worth_reading = product in self._code or source.is_named_like(product)
                if is_worth_reading and source.is_in(product, _head(self._places[product], _MOST_BYTES)):
                    return product
        return None

    @cached_property
    def _code(self) -> set[str]:
        return {path for path in self._places if is_code(path) or self.is_compiled(path)}

    def is_compiled(self, product: str) -> bool:
        return is_compiled_file(product, self._places[product])

    def explain(self, source: str, product: str) -> str:
        """Say what stood in for the source file, and how to mend that."""
        approved = self._approved
        if product in approved.ignored or product in approved.files or paths.within_any(product, approved.data):
            script = self._executor.session.policy.gates[self._gate].script
            return (
                f"gate {self._gate} loads {product}, which was made from {source} and "
                f"which no gate builds; add the project's build step to {script}, and run `gaterunner trust --judges`"
            )
        return (
            f"gate {self._gate} loads {product}, an installed copy of {source}, in place of that file; install the "
            "project as editable or linked, so that tests load its source, and run `gaterunner trust --judges`"
        )


def is_left_to_the_tests(executor: Executor, gate: str, path: str) -> bool:
    """Return whether this gate reports no tests, and one that does opens the file.

    A linter may well depend on a released copy of the project that it checks.
    """
    testing = [name for name, each in executor.gates.items() if each.report]
    return gate not in testing and any(path in executor.builds.opened.get(name, ()) for name in testing)


def is_compiled_file(name: str, path: str) -> bool:
    return stand_ins.is_compiled(name, _head(path, stand_ins.START_BYTES))


def _head(path: str, most_bytes: int) -> bytes:
    """Read the start of a file. A caller may have removed an installed one, or put something else there."""
    try:
        with open(paths.open_regular(path, os.O_NOFOLLOW), "rb") as file:
            return file.read(min(most_bytes, os.fstat(file.fileno()).st_size))
    except OSError:
        return b""
