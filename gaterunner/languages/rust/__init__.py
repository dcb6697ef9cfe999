"""What `vet` can read of Rust."""

from gaterunner.languages.base import Language

from . import faults, inline, tests, twins

LANGUAGE = Language(
    "rust",
    tests=tests,
    inline=inline,
    twins=twins,
    faults=faults,
)
