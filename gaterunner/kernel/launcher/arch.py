"""The architectures on which gaterunner confines, and the numbers of the system calls that it makes itself.

To add one, add its row to MACHINES, with the numbers from Linux's table for it, and run every probe there. It must be
64-bit and little-endian, since the broker and the seccomp program lay out their structures that way.
"""

# Numbers from 424 up are the same on every architecture.
COMMON = {
    "open_tree": 428,
    "move_mount": 429,
    "fsopen": 430,
    "fsconfig": 431,
    "fsmount": 432,
    "pidfd_open": 434,
    "clone3": 435,
    "openat2": 437,
    "pidfd_getfd": 438,
    "mount_setattr": 442,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
}
# Older calls that some libc does not wrap, or wraps in a way that is of no use here.
OLDER = ("clone", "getdents64", "kcmp", "memfd_create", "newfstatat", "renameat2", "seccomp", "statx")
# Their numbers, in that order, by what `uname -m` prints.
MACHINES = {
    "x86_64": (56, 217, 312, 319, 262, 316, 317, 332),
    "aarch64": (220, 61, 272, 279, 79, 276, 277, 291),
}


def numbers(machine: str) -> dict[str, int]:
    """Return each call's number. An unknown machine gets only the common ones, which an unconfined gate needs."""
    return COMMON | (dict(zip(OLDER, MACHINES[machine], strict=True)) if machine in MACHINES else {})
