"""A refused argument gets examples of what is allowed."""

import re

import pytest

from gaterunner.diagnose import arguments
from gaterunner.util import tables


@pytest.mark.parametrize(
    ("pattern", "examples"),
    [
        (r"tests/\w+\.py", ["tests/name.py"]),
        (r"-[xq]|--tb=(short|long)|--maxfail=\d+", ["-x", "-q", "--tb=short", "--tb=long", "--maxfail=1"]),
        (r"(?!-).+", ["path/or/name"]),
        (r"-k.*|--grep(=.*)?", ["-kname", "--grep"]),
        (r"(?!-x)-[xy]", ["-y"]),
        (r"a{4000000000}", []),
    ],
)
def test_examples(pattern, examples):
    assert arguments.examples(pattern) == examples


def test_every_pattern_that_init_writes_has_an_example_that_it_admits():
    def patterns(value):
        if isinstance(value, dict):
            yield from value.get("allow_args", ())
            for inner in value.values():
                yield from patterns(inner)

    table = tables.load("starters")
    written = {table["arguments"].get(pattern, pattern) for pattern in patterns(table)}
    assert len(written) > 20
    for pattern in written:
        examples = arguments.examples(pattern)
        assert examples and all(re.fullmatch(pattern, example) for example in examples), pattern


def test_a_refusal_starts_with_the_likeliest_example_and_shows_patterns_only_if_it_has_none(cli, define):
    define(a=("true", "allow_args = ['-[xq]', '--verbose']"), b=("true", r"allow_args = ['(a)\1{99}']"))
    assert cli("run", "--json", "--gate", "a", "--verbos").json["message"] == (
        "gate a does not take the argument '--verbos'; it takes arguments such as '--verbose', '-x', '-q'"
    )
    assert "each must match one of: (a)" in cli("run", "--json", "--gate", "b", "x").json["message"]
