"""The files that a check writes for the operator. In the workspace, a caller may have put a link at their name."""

from __future__ import annotations

import os

from gaterunner.errors import Refusal
from gaterunner.util import paths


def _place(file: str, workspace: str) -> tuple[str, bool]:
    """The file's path in its real folder, and whether a caller could write there."""
    route = paths.Route(os.path.dirname(file))
    inside = paths.within(route.real, workspace)
    if not inside and any(paths.within(link, workspace) for link in route.links):
        raise Refusal("OUTSIDE_ROOTS", f"{file} passes a link that leads out of the workspace; name its real path")
    return os.path.join(route.real, os.path.basename(file)), inside


def discard(file: str, workspace: str) -> None:
    """Elsewhere than in the workspace, a link or a device, such as /dev/stdout, is the operator's own and stays."""
    path, inside = _place(file, workspace)
    if os.path.lexists(path) if inside else os.path.isfile(path) and not os.path.islink(path):
        os.unlink(path)


def write(file: str, content: str, workspace: str) -> None:
    path, inside = _place(file, workspace)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    discard(file, workspace)
    with open(path, "x" if inside else "a", encoding="utf-8") as stream:
        stream.write(content)
