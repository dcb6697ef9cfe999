"""Remove the `.env` files that pins of version 2 stored with their approved trees."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from gaterunner.errors import Refusal
from gaterunner.policy import load, pins, secrets
from gaterunner.util import paths

from . import approved_store, pinning
from .approved_store import Approved
from .snapshots import LINK


def remove(state_folder: str, among: Iterable[pins.Pin]) -> None:
    """Give each of these pins the same tree without its secrets, if it has any, and delete their contents."""
    for pin in among:
        if pin.version == 2 and pin.approved:
            with suppress(Refusal, OSError):  # whoever uses a damaged tree will report it
                _remove(state_folder, pin, pin.approved)


def _remove(state_folder: str, pin: pins.Pin, said: dict[str, str]) -> None:
    old = approved_store.load(state_folder, said["id"])
    if not (names := _secret_names(state_folder, pin, old)):
        return
    files, ignored = ({name: each[name] for name in each if name not in names} for each in (old.files, old.ignored))
    new_id = approved_store.save(state_folder, replace(old, files=files, ignored=ignored))
    pinning.save(state_folder, pin._replace(approved=said | {"id": new_id}))
    approved_store.discard(state_folder, {(old.ignored | old.files)[name].digest for name in names})


def _secret_names(state_folder: str, pin: pins.Pin, tree: Approved) -> set[str]:
    """Return the files named like secrets that git does not track, and that the policy does not let gates read."""
    stored = tree.ignored | tree.files
    files = {f"{pin.workspace}/{name}" for name in stored if secrets.is_named(name) and stored[name].mode != LINK}
    files.difference_update(secrets.in_index(files))
    if not files:
        return set()
    entry = tree.files.get(paths.shown(pin.file, pin.workspace))
    if entry and entry.mode != LINK:
        source = approved_store.contents(state_folder).read(entry.digest)
    else:
        source = load.read(pin.file) if os.path.exists(pin.file) else b""
    granted = load.validate("the approved policy", source).get("read", ())
    files.difference_update(paths.absolute(path, pin.workspace) for path in granted)
    return {paths.shown(file, pin.workspace) for file in files}
