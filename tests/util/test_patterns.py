import re
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from gaterunner.util import patterns, work

NESTED = r"(\w+/?)+\.py"
ENDLESS = "tests/test_something_with_a_rather_long_name.txt"


@pytest.mark.parametrize(
    "pattern, text",
    [
        (NESTED, ENDLESS),
        ("(a|a)*b", "a" * 60),
        ("a*" * 12 + "b", "a" * 100),
        ("(?=(a+)+b)a*", "a" * 60),
        ("(?>(a+)+b)", "a" * 60),
        ("(a?){40}a{40}", "a" * 40),
        ("(){4000000000}", "a"),
        ("(?:(?:(?:){999}){999}){999}b", "a"),
    ],
)
def test_a_pattern_that_could_take_long_is_never_matched_in_this_process(monkeypatch, pattern, text):
    monkeypatch.setattr(patterns, "_in_a_child", lambda *_: 0)
    monkeypatch.setattr(patterns, "re", type("re", (), {"MULTILINE": re.MULTILINE}))
    assert patterns.first_unmatched([pattern], [text]) == text
    assert not patterns.search(pattern, text)


def test_usual_patterns_need_no_child(monkeypatch):
    monkeypatch.setattr(patterns, "_in_a_child", None)
    usual = [r"-[xv]|--lf", r"(?!-)[\w./-]+(::\w+)?"]
    assert patterns.first_unmatched(usual, ["-x", "tests/test_a.py::test_b", "-p", "-q"]) == "-p"
    assert patterns.first_unmatched([NESTED, *usual], ["-x", ENDLESS]) is None
    assert patterns.search("^b$", "a\nb\nc")


def test_the_child_gives_the_same_answers():
    good = ENDLESS.replace("txt", "py")
    assert patterns.first_unmatched([NESTED, "-x"], ["-x", good, "\udcff", "-y"]) == "\udcff"
    assert patterns.first_unmatched([NESTED], [good]) is None
    assert [patterns.search(r"^E .*(\d)\1$", "ok\n" * 9000 + end) for end in ("E 11\nok", "E 12")] == [True, False]


def test_it_is_given_up_in_any_thread():
    with ThreadPoolExecutor() as pool, pytest.raises(patterns.TooSlow, match="repeat inside a repeat"):
        pool.submit(patterns.first_unmatched, [NESTED], [ENDLESS]).result()


def test_a_cancel_ends_the_child(monkeypatch):
    monkeypatch.setattr(patterns, "_MATCH_CPU_S", 30)
    before, seen = set(psutil.Process().children()), []

    def cancel():
        seen.extend(set(psutil.Process().children()) - before)
        raise InterruptedError

    with work.cancellable(cancel), pytest.raises(InterruptedError):
        patterns.search(NESTED, ENDLESS)
    assert [child.is_running() for child in seen] == [False]
    work.check()
