"""Read test sources, and make twins of their tests. `api` is the way in; nothing here does I/O or runs code.

A twin is a test that has been altered so that it must fail, and that keeps its id. If it is reported as passed,
then the code under test forges reports, blunts assertions, equals everything, or reads its answer off the test.

Two rules shape each twin, and they pull against each other.

It must fail on honest code. So a value is only ever replaced by one that nothing could compute by chance, and no
condition is negated: a flaky test would pass its negation. Where the altered assertion might not be reached, the
twin ends with an added assertion that fails.

It must pass on cheating code, and so fail in as few ways as possible. An altered assertion that fails would hide
a later one that is cheated on, and an added one would hide them all. So in a test with several assertions, each
is altered and tried with its failure swallowed, and the added assertion fails only if none of them held.

The plain form alters nothing, and adds the failing assertion after the test's own. A test that really fails then
fails just as it did before, which exposes a forger who rewrites only that very failure.
"""

from gaterunner.errors import Refusal

try:
    import ast_grep_py  # noqa: F401
except ImportError:
    raise Refusal(
        "INTERPRETER_NOT_FOUND",
        "vet needs the parser ast-grep-py, which is not installed with gaterunner on Python 3.15 or later; "
        "run `pip install ast-grep-py`, which may need Rust, or install gaterunner under Python 3.11 to 3.14",
    ) from None
