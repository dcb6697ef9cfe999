import pytest
from unit.sites import table

from gaterunner.kernel.supervise.output import is_looping
from gaterunner.session.output import cap


@pytest.mark.parametrize(
    "first, second, shares",
    [(10, 10, (10, 91)), (500, 10, (91, 10)), (10, 500, (10, 91)), (500, 500, (50, 51)), (0, 0, (0, 101))],
)
def test_each_stream_is_sure_of_half_and_may_have_what_the_other_leaves(first, second, shares):
    assert cap.share(101, first, second) == shares


@pytest.mark.parametrize("data, cost", [(b"a", 1), ("é".encode(), 2), (b"\xff", 3), (b"\0", 4), (b"\x1b[31m", 0)])
def test_cost_is_the_size_as_shown(data, cost):
    assert cap.cost(data) == cost


def marker(missing):
    return f"\n[... {missing} bytes cut; see ü ...]\n"


def cut(data, room):
    """With `room` bytes besides the marker."""
    return cap.cut(data[:80], data[-80:], len(data), room + len(marker(len(data)).encode()), "see ü")


DIGITS = b"0123456789" * 50
COLOUR = b"\x1b[0m"


@table(
    "data, room, start, missing, end",
    {
        "a quarter for the head": (DIGITS, 17, "0123", 483, "7890123456789"),
        "the least room": (DIGITS, 1, "", 499, "9"),
        "two-byte characters": ("é".encode() * 250, 12, "é", 488, "é" * 5),
        "four-byte characters, three bytes in": ("😀".encode() * 125, 31, "😀", 472, "😀" * 6),
        "four-byte characters, one byte in": ("😀".encode() * 125, 23, "😀", 480, "😀" * 4),
        "no character fits": ("😀".encode() * 125, 3, "", 500, ""),
        "escapes count as shown": (b"\0" * 500, 34, r"\x00" * 2, 492, r"\x00" * 6),
        "invalid bytes count as shown": (b"\x80" * 500, 80, "�" * 6, 474, "�" * 20),
        "stray continuation bytes at the start": (b"\x80\x80" + DIGITS, 4, "", 498, "6789"),
        "four continuation bytes are no character": (DIGITS + b"\x80" * 4 + COLOUR * 2, 16, "0123", 496, "�" * 4),
        "the ends do not overlap": (COLOUR * 2 + b"ab", 32, "", 0, "ab"),
    },
)
def test_cut(data, room, start, missing, end):
    assert cut(data, room) == start + marker(missing) + end


def test_a_short_tail_is_shown_whole():
    assert cap.cut(b"ab", b"yz", 500, 100, "see ü") == "ab" + marker(496) + "yz"


def test_with_no_room_for_the_marker_only_the_end_is_shown():
    assert cut(DIGITS, 0) == DIGITS[-len(marker(500).encode()) :].decode()


@pytest.mark.parametrize("unit", [b"a", "a€😀".encode(), b"\xffa\0", b"\xf0\x9f", COLOUR + b"\r"])
def test_the_budget_always_holds(unit):
    data = unit * 100
    assert all(len(cap.cut(data, data, len(data), budget, "x").encode()) <= budget for budget in range(90))


def lines(period, count):
    return b"".join(b"line %d\n" % (index % period) for index in range(count))


@table(
    "tail, loops",
    {
        "one line": (lines(1, 200), True),
        "eight lines": (lines(8, 200), True),
        "after other output, and in mid-line": (b"start\n" + lines(3, 200) + b"li", True),
        "nine lines": (lines(9, 400), False),
        "not for long enough": (lines(1, 199), False),
        "not from the start": (b"start\n" + lines(1, 199), False),
        "not to the end": (lines(1, 300) + b"done\n", False),
        "one long line": (b"a " * 300, False),
    },
)
def test_is_looping(tail, loops):
    assert is_looping(tail) is loops
