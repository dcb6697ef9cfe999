"""Redrawn lines collapse to their last state."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaterunner.session.output.screen import Screen

CASES = {
    "a bar": (b"a\n\r 1%\r50%\r100%\nb\n", b"a\n100%\nb\n"),
    "a bar that returns after each frame": (b"1%\r100%\r\nb", b"100%\r\nb"),
    "a last frame with no line end": (b"1%\r100%\r", b"100%"),
    "a shorter frame": (b"Downloading\rDone\n", b"Done\n"),
    "a bar that clears itself": (b"50%\r\x1b[Kresult\n", b"result\n"),
    "erase, then the first column": (b"spin\x1b[2K\x1b[1Gdone\n", b"done\n"),
    "far to the left": (b"spin\x1b[999Ddone\n", b"done\n"),
    "several lines, erased upwards": (b"a 1\nb 1\n\x1b[1A\x1b[2K\x1b[1A\x1b[2Ka 2\nb 2\n", b"a 2\nb 2\n"),
    "several lines, written over": (b"top\na 1\nb 1\n\x1b[2Fa 2\nb 2\nend\n", b"top\na 2\nb 2\nend\n"),
    "erase below": (b"top\na 1\nb 1\n\x1b[2A\x1b[Jdone\n", b"top\ndone\n"),
    "up and down again": (b"a 1\nb 1\n\x1b[2A\ra 2\x1b[2B\rend\n", b"a 2\nb 1\nend\n"),
    "a spinner": ("wait ⠋\b⠙\b\x1b[?25hok\n".encode(), b"wait ok\n"),
    "above the first line": (b"a\n\x1b[99Ab\n", b"b\n"),
}
UNTOUCHED = [b"a\r\nb\r\n", b"\x1b[31mred\x1b[m\n", b"a\x1b[2Jb\x1b[H", b"ends in \x1b[", b"x" * 200_000 + b"\ny"]


def drawn(*pieces):
    screen = Screen()
    return b"".join(map(screen.feed, pieces)) + screen.flush(), screen.overwrote


@pytest.mark.parametrize("case", CASES)
def test_only_the_last_state_is_left_however_the_stream_is_split(case):
    data, last = CASES[case]
    assert {drawn(data[:at], data[at:]) for at in range(len(data))} == {(last, True)}


@pytest.mark.parametrize("data", UNTOUCHED, ids=range(len(UNTOUCHED)))
def test_other_text_is_untouched(data):
    assert drawn(data) == (data, False)


def test_erasing_to_the_end_of_a_line_keeps_its_text():
    assert drawn(b"\x1b[1m\x1b[Kfile.c:\x1b[m\x1b[K error\n") == (b"\x1b[1mfile.c:\x1b[m error\n", False)


@given(st.lists(st.sampled_from([b"ab", b"\n", b"\r", b"\b", b"\x1b[A", b"\x1b[2B", b"\x1b[K", b"\x1b[J", b"\x1b[m"])))
def test_text_is_lost_only_if_the_screen_says_so(pieces):
    text, overwrote = drawn(*pieces)
    assert (text.count(b"ab") == pieces.count(b"ab")) or overwrote


def test_frames_do_not_push_the_error_out_of_the_result(box):
    source = """
        import sys
        def bar(name):
            sys.stderr.write("".join(f"\\r{name} {n / 10:5.1f}% [{'#' * (n // 25):40}]" for n in range(1001)) + "\\n")
        bar("compile")
        print("error: a semicolon is missing", file=sys.stderr)
        bar("package")
    """
    shown, full = box.run(source).stderr, f"100.0% [{'#' * 40}]\n"
    assert shown.text == f"compile {full}error: a semicolon is missing\npackage {full}"
    assert not shown.truncated
    assert Path(shown.spill).read_bytes().count(b"\r") == 2002 and Path(shown.spill).stat().st_size == shown.bytes


def test_a_first_redraw_late_in_a_long_stream_loses_nothing_before_it(box):
    box.policy("limits.output_bytes = 200000")
    result = box.run("seq 20000; echo 1%; sleep 0.1; printf '\\033[A100%%\\n'", name="gate.sh")
    assert result.stdout.text == "".join(f"{n}\n" for n in range(1, 20001)) + "100%\n"
