"""Run a script in a sandbox, and get a verdict that can be believed.

The names in ``__all__`` are the public library. Every submodule is private. ``policy/`` decides what a gate may
do and ``kernel/`` enforces it; the other packages are services on top. docs/development.md has the map.
"""

from .api import Check, Runner, run
from .errors import PolicyError, Refusal
from .result import Change, Failure, Output, Result, Sandbox, Tests, Usage
from .util.version import VERSION as _VERSION
from .vet.verdict import Finding, Verdict, Verdicts

__version__ = _VERSION
__all__ = [
    "Change",
    "Check",
    "Failure",
    "Finding",
    "Output",
    "PolicyError",
    "Refusal",
    "Result",
    "Runner",
    "Sandbox",
    "Tests",
    "Usage",
    "Verdict",
    "Verdicts",
    "run",
]
