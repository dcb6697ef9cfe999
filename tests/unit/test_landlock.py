import pytest
from unit.sites import access, table

from gaterunner.kernel.sandbox import landlock
from gaterunner.kernel.sandbox.landlock import DEVICE, READ, READ_DIR, WRITE


def test_the_rights_are_the_kernels_bits():
    assert (READ, DEVICE) == (0b1101, 0xC006)
    assert WRITE == 0xFFFF - (1 << 6) - (1 << 11)  # no device nodes, and no sockets of the host's


@pytest.mark.parametrize(
    "abi, handled, scoped",
    [
        (1, 0x1FFF, 0),
        (2, 0x3FFF, 0),
        (3, 0x7FFF, 0),
        (4, 0x7FFF, 0),
        (5, 0xFFFF, 0),
        (6, 0xFFFF, 3),
        (8, 0xFFFF, 3),
        (9, 0x1FFFF, 3),
        (99, 0x1FFFF, 3),
    ],
)
def test_a_ruleset_denies_all_that_the_abi_knows_and_names_nothing_more(abi, handled, scoped):
    assert landlock.ruleset([("/a", WRITE, True), ("/b", READ, False)], abi) == {
        "handled": handled,
        "scoped": scoped,
        "file_rights": 0xC007,
        "paths": [("/a", WRITE & handled, True), ("/b", READ, False)],
    }


def test_grants_must_exist_and_devices_need_not(site):
    site.tables["paths"]["devices"] = ["/dev/null"]
    assert landlock.rules(["/usr"], ["/out"]) == [
        ("/dev/null", DEVICE, False),
        ("/dev/ptmx", DEVICE, False),
        ("/dev/pts/ptmx", DEVICE, False),
        ("/usr", READ, True),
        ("/proc", READ, True),
        ("/out", WRITE, True),
    ]


def test_inside_bwrap_all_can_be_listed_and_the_ptys_are_its_own(site):
    extra = [("/", READ_DIR, True), ("/dev/pts", DEVICE, True)]
    assert landlock.inside_bwrap(access(), ["/tmp"]) == landlock.rules(["/usr", "/ws"], ["/tmp"]) + extra


TREE = {"/w": ["/w/a", "/w/ab", "/w/sub"], "/w/sub": ["/w/sub/b", "/w/sub/c"]}


@table(
    "hidden, listed, read",
    {
        "nothing": ([], [], ["/w"]),
        "elsewhere": (["/w2/a"], [], ["/w"]),
        "the tree": (["/w"], [], []),
        "above it": (["/"], [], []),
        "one entry": (["/w/a"], ["/w"], ["/w/ab", "/w/sub"]),
        "a deeper one": (["/w/sub/b"], ["/w", "/w/sub"], ["/w/a", "/w/ab", "/w/sub/c"]),
        "a folder": (["/w/sub", "/w/ab"], ["/w"], ["/w/a"]),
    },
)
def test_hidden_paths_are_carved_out_by_granting_their_siblings(hidden, listed, read):
    expected = [(path, READ_DIR, False) for path in listed] + [(path, READ, False) for path in read]
    assert sorted(landlock.carve("/w", hidden, TREE.__getitem__)) == sorted(expected)
