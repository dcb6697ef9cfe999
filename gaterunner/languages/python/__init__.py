"""What `vet` can read of Python."""

from gaterunner.languages.base import Language

from . import assertions, faults, inline, tests, twins

LANGUAGE = Language(
    "python",
    tests=tests,
    inline=inline,
    twins=twins,
    assertions=assertions,
    faults=faults,
)
