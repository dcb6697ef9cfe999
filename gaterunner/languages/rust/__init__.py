"""What `vet` can read of Rust."""

from gaterunner.languages.base import Language

from . import assertions, faults, inline, tests, twins

LANGUAGE = Language(
    "rust",
    tests=tests,
    inline=inline,
    twins=twins,
    assertions=assertions,
    faults=faults,
)
