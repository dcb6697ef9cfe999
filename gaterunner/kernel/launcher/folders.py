"""Removing a folder that a gate has had its hands on."""

from __future__ import annotations

import os

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def remove(name: str, parent: int | None = None) -> None:
    """Remove a folder, at any depth and whatever its modes, following no link.

    shutil.rmtree recurses and stops at a folder of mode 000; a gate can arrange either.
    """
    try:
        here = _enter(name, parent)
    except FileNotFoundError:
        return
    try:
        trail = [(name, _empty(here))]
        while len(trail) > 1 or trail[0][1]:
            if trail[-1][1]:
                child = trail[-1][1].pop()
                here, above = _enter(child, here), here
                os.close(above)
                trail.append((child, _empty(here)))
            else:
                here, below = os.open("..", _FOLDER, dir_fd=here), here
                os.close(below)
                os.rmdir(trail.pop()[0], dir_fd=here)
    finally:
        os.close(here)
    os.rmdir(name, dir_fd=parent)


def _enter(name: str, parent: int | None) -> int:
    if os.lstat(name, dir_fd=parent).st_mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=parent)
    return os.open(name, _FOLDER, dir_fd=parent)


def _empty(folder: int) -> list[str]:
    """Remove all that takes one call, and return the folders that still hold something."""
    full = []
    with os.scandir(folder) as entries:
        for entry in list(entries):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.name, dir_fd=folder)
                continue
            try:
                os.rmdir(entry.name, dir_fd=folder)
            except OSError:
                full.append(entry.name)
    return full
