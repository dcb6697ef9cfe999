"""The files that a check writes for the operator. In the workspace, a caller may have put a link at their name."""

from __future__ import annotations

import argparse
import os

from gaterunner.errors import Refusal
from gaterunner.policy import judges
from gaterunner.util import paths
from gaterunner.util.text import quoted

from . import options


def name(word: str) -> str:
    """Check an option's value that names such a file, and make it absolute."""
    if not word or word.endswith("/") or os.path.isdir(word):
        raise argparse.ArgumentTypeError(f"{quoted(word)} is not a file's name")
    return os.path.join(os.getcwd(), word)


def clash(chosen: argparse.Namespace, outputs: list[str]) -> str | None:
    """Say why one of these files must not be replaced, if one must not."""
    try:
        policy = options.policy(chosen)
        kept = {policy.file: "the policy"} | dict.fromkeys(judges.find(policy).files, "a judge")
    except Refusal:
        kept = {}  # reported once the earlier files are gone
    for file in outputs:
        place = os.path.join(os.path.realpath(os.path.dirname(file)), os.path.basename(file))
        if place in kept:
            return f"{file} is {kept[place]}"
        kept[place] = "named twice"
    return None


def save(file: str, content: str, folder: str) -> str | None:
    """Write a file. Returns why that failed, if it did, so that the verdicts can still be shown."""
    try:
        _write(file, content, folder)
    except (OSError, Refusal) as error:
        return f"{file} could not be written: {getattr(error, 'strerror', error)}"
    return None


def _place(file: str, workspace: str) -> tuple[str, bool]:
    """Return the file's path in its real folder, and whether a caller could write there."""
    route = paths.Route(os.path.dirname(file))
    inside = paths.within(route.real, workspace)
    if not inside and paths.any_within(route.links, workspace):
        raise Refusal("OUTSIDE_ROOTS", f"{file} passes a link that leads out of the workspace; name its real path")
    return os.path.join(route.real, os.path.basename(file)), inside


def discard(file: str, workspace: str) -> None:
    """Remove an earlier file. Outside the workspace, a link or a device such as /dev/stdout stays."""
    path, inside = _place(file, workspace)
    if os.path.lexists(path) if inside else os.path.isfile(path) and not os.path.islink(path):
        os.unlink(path)


def _write(file: str, content: str, workspace: str) -> None:
    path, inside = _place(file, workspace)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    discard(file, workspace)
    with open(path, "x" if inside else "a", encoding="utf-8") as stream:
        stream.write(content)
