"""What a test's id and a test file's text say about which tests there ought to be."""

from __future__ import annotations

import re

from gaterunner.testresults.model import Case

from . import language_of

# How a test file asks for a skip or expects a failure. The bare words will not do: a project may be a to-do list.
_SKIP_MARK = re.compile(
    rb"(?:mark|pytest|unittest)\.skip|importorskip|@\w*(?i:skip)|skip(?:Test|If|Unless)|SkipTest|xfail|expectedFailure"
    rb"|\b(?:t|b|tb|ctx|context|this|test|it|describe|suite)\.(?:\w+\.)?(?:[sS]kip|todo|runIf|fail(?:s|ing)\b)"
    rb"|[{,]\s*(?:skip|todo)\b\s*[:,}]|#\[(?:cfg_attr.*)?ignore|\bx(?:it|test|describe)\(|@Disabled|@Ignore|\bassume[A-Z]"
    rb"|@(?:needs|requires)\w*"
)


def function_of(case: Case) -> str:
    """Return the id less its parameters or subtests, which is the same for all cases of one test function."""
    if case.id.endswith("]") and "[" in case.id:
        return case.id.partition("[")[0]
    if subtest := re.fullmatch(r"(.*?\b(?:Test|Fuzz)\w*)/.*", case.id, re.DOTALL):
        return subtest[1]
    return case.id


def own_name(case: Case) -> str:
    """Return the part of the id that tells this case from its neighbours."""
    parameters = case.id.removeprefix(function_of(case))
    return parameters or (case.names[-1] if case.names else case.id)


def words(source: bytes) -> set[bytes]:
    """Return the words of a text. An underscore parts them too, since runners turn spaces into underscores."""
    return set(re.findall(rb"[A-Za-z0-9]+", source))


def defined(path: str, source: bytes, *, plainly: bool) -> set[str]:
    """Return the names of the tests that a file seems to define, going by its text.

    With `plainly`, return only those that it is sure to define: a decorated, nested or generated test may be left
    out on purpose.
    """
    return set(places(path, source, plainly=plainly))


def places(path: str, source: bytes, *, plainly: bool = False) -> dict[str, int]:
    """Return the line, counted from 1, of each test that `defined` names."""
    rules = language_of(path).rules
    if "defines_plainly" not in rules or (plainly and (mark := rules.get("marks_file")) and mark.encode() in source):
        return {}
    pattern = rules["defines_plainly"] if plainly else rules.get("defines", rules["defines_plainly"])
    found, line, done = {}, 1, 0
    for match in re.finditer(pattern.encode(), source, re.MULTILINE):
        line += source.count(b"\n", done, match.end())
        done = match.end()
        found[match[match.lastindex or 0].decode(errors="replace")] = line
    return found


def has_helpers_that_assert(path: str, source: bytes) -> bool:
    """Return whether a file of code seems to check values on behalf of tests."""
    return bool(re.search(language_of(path).rules["helper_asserts"].encode(), source))


def reported_names(cases: list[Case]) -> set[str]:
    """Return the reported test names, in the form that the test file spells them."""
    spellings = {name for case in cases for name in (*case.names, function_of(case).rpartition("::")[2])}
    return spellings | {name.partition("[")[0] for name in spellings}


def skip_marks(source: bytes) -> int:
    return len(_SKIP_MARK.findall(source))
