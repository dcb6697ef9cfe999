"""Secrets stay masked wherever a gate can put them, and however it splits them."""

import itertools
import json
from pathlib import Path

import pytest

from gaterunner.kernel.supervise.mask import Mask

SECRET = "fixture-0123456789abcdef"
CASES = {
    "twice": (["hunter2"], b"a hunter2hunter2 b", b"a [masked][masked] b"),
    "the longer of two": (["abcd", "abcdef", "zzzz"], b"abcdef abcde", b"[masked] [masked]e"),
    "one whose end could begin it again": (["abab"], b"-ababa-", b"-[masked]a-"),
    "one whose end could begin another": (["abcd", "dxyzw"], b"-abcdxy-", b"-[masked]xy-"),
    "only its start": (["hunter2"], b"a hunter", b"a hunter"),
    "no pattern": (["a.c+"], b"abcc a.c+", b"abcc [masked]"),
    "split by colours": (["hunter2"], b"\x1b[1mhu\x1b[m\x1b[Knter\x1b[0;31m2\x1b[m.", b"\x1b[1m[masked]\x1b[m."),
    "colours and no secret": (["hunter2"], b"hun\x1b[1mted\x1b[", b"hun\x1b[1mted\x1b["),
    "with a terminal's line ends": (["ab\ncd"], b"ab\r\ncd ab\ncd", b"[masked] [masked]"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_secret_is_masked_however_the_stream_is_split(case):
    secrets, data, masked = CASES[case]
    mask = Mask(tuple(secrets))
    assert mask.whole(data) == masked
    for first, second in itertools.combinations_with_replacement(range(len(data) + 1), 2):
        pieces = data[:first], data[first:second], data[second:]
        assert b"".join(map(mask.feed, pieces)) + mask.flush() == masked


@pytest.mark.parametrize(
    ("data", "passed"),
    [(b"prompt> ", b"prompt> "), (b"a hun", b"a "), (b"hunter2!", b"[masked]!"), (b"hunter2h", b"[masked]")],
)
def test_only_what_could_begin_a_secret_is_held_back(data, passed):
    assert Mask(("hunter2",)).feed(data) == passed


def test_endless_colours_in_a_secret_are_not_hoarded():
    mask = Mask(("hunter2",))
    assert b"".join(map(mask.feed, [b"hun", *[b"\x1b[0m" * 10_000] * 8])) == b""
    assert len(mask.flush()) < 1 << 17


@pytest.fixture
def secret(box, monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)
    box.policy('env.pass = ["API_TOKEN"]\nprotect = ["*.cfg"]')


@pytest.mark.parametrize("between", [r"\033[01;31m\033[K", r"\033[?25l", r"X\b", r"\033[0J"])
def test_nothing_that_we_drop_joins_a_secret_up(box, secret, between):
    result = box.run(f'printf "<%s{between}%s>" "${{API_TOKEN:0:9}}" "${{API_TOKEN:9}}"', name="gate.sh")
    assert result.stdout.text == "<[masked]>"
    assert SECRET not in box.cli("output", "--json", result.run_id).stdout
    assert SECRET not in Path(box.state, "spills", result.run_id, "stdout").read_text()


@pytest.mark.parametrize(
    ("mode", "source"),
    [
        ("scratch", 'touch "a-$API_TOKEN" "${API_TOKEN:0:9}$(printf "\\033[m")${API_TOKEN:9}"'),
        ("workspace-write", 'touch "$API_TOKEN.cfg"'),
    ],
)
def test_a_secret_in_a_files_name_is_masked(box, secret, mode, source):
    result = box.run(source, name="gate.sh", mode=mode, runner="bwrap")
    said = json.dumps(result.to_dict())
    assert "[masked]" in said and SECRET[9:] not in said + box.cli("log", "--json").stdout


def test_a_secret_in_a_failing_test_is_masked(box, secret):
    box.policy('env.pass = ["API_TOKEN"]\n[gates.a]\nscript = "gate.sh"\nreport = "junit"')
    case = "<testcase name='t[$API_TOKEN]' file='$API_TOKEN.py'><failure message='$API_TOKEN'/></testcase>"
    box.write("gate.sh", f'echo "<testsuite>{case}</testsuite>" > $GATERUNNER_REPORT')
    done = box.cli("run", "--json", "--gate", "a")
    assert (done.returncode, json.loads(done.stdout)["code"]) == (1, "TESTS_FAILED")
    assert "t[[masked]]" in done.stdout and SECRET not in done.stdout + box.cli("log", "--json").stdout
