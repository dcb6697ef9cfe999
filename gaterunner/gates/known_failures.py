"""A gate's `may_fail`: which failures it lists, and whether a run is whole enough for them to be excused."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable

from gaterunner.policy.model import Gate
from gaterunner.result import Result
from gaterunner.testresults.model import Case

# What runners print when they end before the last test.
_EARLY_STOP = re.compile(
    r"(?m)^!+ (stopping after|.*(Interrupt|Exit))"  # pytest
    r"|^(panic|fatal error): "  # Go
    r"|^Test Suites: .* \d+ of \d+ total"  # jest
)
# cargo prints the first after each program that fails, and the second only if it has run them all.
_CARGO_FAILED, _CARGO_WENT_ON = "test failed, to rerun pass", re.compile(r"\d+ targets? failed")
_STOP_OPTION = re.compile(rb"(?i)(?<!no-)\bbail\b(?!=0)|failfast|stop-on-failure|skipAfterFailure")


def is_listed(gate: Gate, case: Case) -> bool:
    """Return whether `may_fail` lists a test. Brackets are common in ids, so in a glob they stand for themselves."""
    patterns = (pattern.replace("[", "[[]") for pattern in gate.may_fail)
    return not case.is_suite_error and any(fnmatch.fnmatchcase(case.id, pattern) for pattern in patterns)


def listed(gate: Gate, cases: Iterable[Case]) -> list[str]:
    """Return the ids of the failed tests that `may_fail` lists."""
    return [case.id for case in cases if case.status == "failed" and is_listed(gate, case)]


def was_cut_short(result: Result) -> bool:
    """Return whether a run that did not pass shows a time-out, a crash or an early stop."""
    if result.status != "failed" or result.code or result.signal:
        return True
    if 128 < (result.exit_code or 0) < 160:  # a shell reports a signal like this
        return True
    printed = "\n".join(stream.text for stream in (result.stdout, result.stderr))
    if _CARGO_FAILED in printed:
        return not _CARGO_WENT_ON.search(printed)
    return bool(_EARLY_STOP.search(printed))


def asks_to_stop_early(settings: bytes) -> bool:
    """Return whether a script or a settings file may tell a runner to stop, without a word, at the first failure."""
    return bool(_STOP_OPTION.search(settings))
