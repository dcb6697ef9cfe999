"""Run a script in a sandbox, and get a verdict that can be believed.

The names in ``__all__`` are the public library. Every submodule is private. ``policy/`` decides what a gate may
do and ``kernel/`` enforces it; the other packages are services on top. docs/development.md has the map.
"""

from .util.version import VERSION as _VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gaterunner.vet.faults.outcome import Falsification, Fault
    from gaterunner.vet.verdict import Finding, Verdict, Verdicts

    from .api import Check, Runner, run
    from .errors import PolicyError, Refusal
    from .result import Change, Failure, Output, Result, Sandbox, Tests, Usage
else:

    def __getattr__(name):
        """Import the library on first use. The command line lies in this package too, and would pay 3 ms for it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from gaterunner.vet import verdict
        from gaterunner.vet.faults import outcome

        from . import api, errors, result

        known = vars(api) | vars(errors) | vars(result) | vars(verdict) | vars(outcome)
        globals().update({each: known[each] for each in __all__})
        return known[name]

    def __dir__():
        return sorted({*globals(), *__all__})


__version__ = _VERSION
__all__ = [
    "Change",
    "Check",
    "Failure",
    "Falsification",
    "Fault",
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
