"""What `vet` can read of JavaScript and TypeScript."""

from gaterunner.languages.base import Language

from . import assertions, faults, inline, tests, twins

LANGUAGE = Language(
    "javascript",
    tests=tests,
    inline=inline,
    twins=twins,
    assertions=assertions,
    faults=faults,
)
