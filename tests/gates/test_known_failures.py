import pytest

from gaterunner.gates import known_failures
from gaterunner.policy.model import Gate
from gaterunner.result import Output, Result
from gaterunner.testresults.model import Case

FAILED = Result(1, "id", "failed", None, None, "tests", "tests.sh", [], [], exit_code=1)
CARGO = "error: test failed, to rerun pass `--lib`\n"


def printing(words):
    return FAILED._replace(stderr=Output(text=words))


@pytest.mark.parametrize(
    "result, expected",
    [
        (printing("1 failed, 3 passed"), False),
        (printing("!!!!!! stopping after 1 failures !!!!!!"), True),
        (printing("!!!!!! _pytest.outcomes.Exit: enough !!!!!!"), True),
        (printing("--- FAIL: TestA\npanic: nil map"), True),
        (printing(CARGO), True),
        (printing(CARGO + "error: 1 target failed:"), False),
        (FAILED._replace(exit_code=139), True),
        (FAILED._replace(exit_code=None, signal="SIGKILL"), True),
        (FAILED._replace(status="stopped", code="TOOL_TIMEOUT"), True),
    ],
)
def test_a_run_that_was_cut_short_is_told_from_one_that_ended(result, expected):
    assert known_failures.was_cut_short(result) is expected


def test_brackets_in_may_fail_stand_for_themselves_and_no_glob_lists_a_file_that_does_not_load():
    gate = Gate("tests", "tests.sh", None, may_fail=("a[1]", "b[*]", "old/*"))
    cases = [Case(id, "failed") for id in ("a[1]", "a1", "b[x-y]", "old/c::d")]
    cases += [Case("old/e", "failed", is_suite_error=True), Case("old/f", "passed")]
    assert known_failures.listed(gate, cases) == ["a[1]", "b[x-y]", "old/c::d"]


def test_an_option_that_turns_stopping_off_does_not_ask_for_it():
    asked = [known_failures.asks_to_stop_early(words) for words in (b"--bail", b"--bail=1", b"--bail=0", b"--no-bail")]
    assert asked == [True, True, False, False]
