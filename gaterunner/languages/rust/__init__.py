"""What `vet` can read of Rust."""

from gaterunner.languages.base import Language

from . import assertions, cases, faults, inline, state, tests, twins

LANGUAGE = Language(
    "rust",
    tests=tests,
    inline=inline,
    twins=twins,
    assertions=assertions,
    cases=cases,
    state=state,
    faults=faults,
)
