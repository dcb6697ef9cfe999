"""Making mounts inside bwrap's namespace. Each path is opened through no link, and is then named by its descriptor."""

from __future__ import annotations

import os
import stat
from _struct import pack

from .linux import AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, RESOLVE_NO_SYMLINKS, call, open_at, open_exact

READ_ONLY, NO_DEVICES = 1, 4  # for mount_setattr
_AT_RECURSIVE = 0x8000
_CLONE = 1 | os.O_CLOEXEC | _AT_RECURSIVE  # for open_tree
_FROM_DESCRIPTOR, _TO_DESCRIPTOR = 0x04, 0x40  # for move_mount
_SET_FLAG, _SET_STRING, _CREATE = 0, 1, 6  # for fsconfig
_CLOEXEC = 1  # for fsopen and fsmount
_NO_SUID_OR_DEVICES = 6


def clone(path: str) -> int:
    """Return a copy of the mounts at and below a path, which is not yet attached anywhere."""
    source = open_exact(path)
    tree = call("open_tree", source, b"", _CLONE | AT_EMPTY_PATH)
    os.close(source)
    return tree


def restrict(tree: int, flags: int, *, recursive: bool = True) -> int:
    call("mount_setattr", tree, b"", AT_EMPTY_PATH | _AT_RECURSIVE * recursive, pack("4Q", flags, 0, 0, 0), 32)
    return tree


def attach(tree: int, path: str) -> None:
    """Mount a tree at a path, and close its descriptor."""
    target = open_exact(path)
    call("move_mount", tree, b"", target, b"", _FROM_DESCRIPTOR | _TO_DESCRIPTOR)
    os.close(target)
    os.close(tree)


def freeze(folder: str, hidden: list[str]) -> None:
    """Cover a read-only folder with a private one, in which each entry but the `hidden` ones is mounted.

    Linux removes a mount when the host replaces the file below it, as an editor does when it saves. So a hidden file
    would lose its mask. Here the mask lies on an empty file of our own, and the host's new one never appears.
    """
    try:
        real = open_at(AT_FDCWD, os.fsencode(folder), os.O_RDONLY | os.O_DIRECTORY, RESOLVE_NO_SYMLINKS)
    except (FileNotFoundError, PermissionError):
        return  # it has gone since planning, or its names cannot be read
    found = os.fstat(real)
    cover = _new(b"tmpfs", {b"mode": b"%o" % stat.S_IMODE(found.st_mode)})
    attach(os.dup(cover), folder)
    for name in os.listdir(real):
        try:
            _mirror(name, real, cover, is_hidden=name in hidden)
        except FileNotFoundError:
            pass  # it has just gone
    os.utime(".", ns=(found.st_atime_ns, found.st_mtime_ns), dir_fd=cover)
    os.close(restrict(cover, READ_ONLY, recursive=False))
    os.close(real)


def _mirror(name: str, real: int, cover: int, *, is_hidden: bool) -> None:
    tree = call("open_tree", real, os.fsencode(name), _CLONE | AT_SYMLINK_NOFOLLOW)
    try:
        mode = os.fstat(tree).st_mode
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink("", dir_fd=tree), name, dir_fd=cover)
            return
        if stat.S_ISDIR(mode):
            os.mkdir(name, dir_fd=cover)
        else:
            os.mknod(name, dir_fd=cover)
        if not is_hidden:
            call("move_mount", tree, b"", cover, os.fsencode(name), _FROM_DESCRIPTOR)
    finally:
        os.close(tree)


def layer(folder: str, writes: str) -> None:
    """Let the gate write a read-only folder, through an overlay that keeps its writes in the new folder `writes`."""
    for name in ("upper", "work"):
        os.makedirs(f"{writes}/{name}")
    os.fchdir(open_exact(folder))  # an option cannot hold every path
    options = {b"lowerdir": b".", b"upperdir": f"{writes}/upper".encode(), b"workdir": f"{writes}/work".encode()}
    try:
        overlay = _new(b"overlay", {**options, b"userxattr": None})
    except OSError:
        return  # this Linux or this file system allows none, so the folder stays read-only
    attach(overlay, folder)


def _new(kind: bytes, options: dict[bytes, bytes | None]) -> int:
    """Return a new file system of this kind, which is not yet attached anywhere."""
    context = call("fsopen", kind, _CLOEXEC)
    try:
        for name, value in options.items():
            call("fsconfig", context, _SET_FLAG if value is None else _SET_STRING, name, value, 0)
        call("fsconfig", context, _CREATE, None, None, 0)
        return call("fsmount", context, _CLOEXEC, _NO_SUID_OR_DEVICES)
    finally:
        os.close(context)
