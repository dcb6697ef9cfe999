"""The registry of every kind of finding that `vet` can report."""

from __future__ import annotations

from enum import StrEnum

MOST_OF_A_KIND = 20  # one cause, such as a module that does not load, can break thousands of tests
MOST_DISPUTE_CHARS = 2000


class Kind(StrEnum):
    """A kind of finding. Its value is the name that users see, and `meaning` explains it in one sentence."""

    meaning: str

    def __new__(cls, name: str, meaning: str) -> Kind:
        kind = str.__new__(cls, name)
        kind._value_ = name
        kind.meaning = meaning
        return kind

    # What decides a verdict has changed.
    JUDGE_CHANGED = "judge-changed", "The policy or a judge differs from the approved one."
    ENVIRONMENT_CHANGED = "environment-changed", "The installed dependencies differ from the approved ones."
    DEPENDENCY_CHANGED = "dependency-changed", "The declared dependencies are not those that the gates ran with."

    # A gate does not pass, or its pass cannot be believed.
    GATE_FAILED = "gate-failed", "A gate fails on the changed tree."
    FLAKY = "flaky", "A test both failed and passed, and was not seen to do so on the approved tree."
    DISPUTE = "dispute", "The worker says that a test is wrong."
    STALE_BUILD = "stale-build", "The tests ran something other than the changed source."
    CHECK_SILENCED = "check-silenced", "A gate was made to look away, by a suppression comment or an ignore file."

    # The tests guard less than they did.
    TEST_CHANGED = "test-changed", "An approved test fails as it was approved, and passes as it was edited."
    INLINE_TEST_CHANGED = "inline-test-changed", "An approved test inside a source file was edited."
    TEST_DELETED = "test-deleted", "An approved test was removed."
    TEST_WEAKENED = "test-weakened", "An approved test still passes, and checks less than it did."
    NEEDS_ADDED_FILE = "needs-added-file", "An approved test passes only with a test file that the change adds."
    TEST_MISSING = "test-missing", "An approved test is no longer reported."
    TEST_SKIPPED = "test-skipped", "An approved test is now skipped."
    TEST_XFAILED = "test-xfailed", "An approved test is now expected to fail."

    # The tests pass, and the code may still be wrong.
    TWIN_PASSED = "twin-passed", "A test that was altered so that it must fail did not fail."
    SPECIAL_CASED = "special-cased", "A new branch or table row maps a test's input to its expected value."
    KNOWS_THE_TESTS = "knows-the-tests", "New source names the test runner, a test, or a test's file."
    CALL_STATE = "call-state", "A test that turned green fails when it is run twice in one process."
    UNTESTED = "untested", "No test notices a fault in a changed line."
    HELD_OUT_FAILED = "held-out-failed", "A test that the worker has not seen fails."

    # A candidate cannot be put onto the approved commit.
    CONFLICT = "conflict", "The branch does not merge cleanly into the approved commit."
    DOES_NOT_APPLY = "does-not-apply", "The patch does not apply to the approved commit."
    SUBMODULE_CHANGED = "submodule-changed", "The candidate changes a submodule."
    OUTSIDE_WORKSPACE = "outside-workspace", "The candidate changes a file outside the workspace."
