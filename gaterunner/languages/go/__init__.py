"""What `vet` can read of Go."""

from gaterunner.languages.base import Language

from . import assertions, cases, faults, state, tests, twins

LANGUAGE = Language(
    "go",
    tests=tests,
    twins=twins,
    assertions=assertions,
    cases=cases,
    state=state,
    faults=faults,
)
