"""What `vet` can read of Go."""

from gaterunner.languages.base import Language

from . import assertions, faults, tests, twins

LANGUAGE = Language(
    "go",
    tests=tests,
    twins=twins,
    assertions=assertions,
    faults=faults,
)
