"""What `vet` can read of Python."""

from gaterunner.languages.base import Language

from . import faults, inline, tests, twins

LANGUAGE = Language(
    "python",
    tests=tests,
    inline=inline,
    twins=twins,
    faults=faults,
)
