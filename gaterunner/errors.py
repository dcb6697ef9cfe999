"""Why a gate was not started."""

from __future__ import annotations

# These are the host's or the operator's to mend. Every other code is the policy saying no to a caller.
_ERRORS = frozenset({"SANDBOX_UNAVAILABLE", "BAD_POLICY", "INTERPRETER_NOT_FOUND", "INTERNAL"})


class Refusal(Exception):
    """A call ends before its gate starts. The message says what happened and what to do."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message

    @property
    def status(self) -> str:
        return "error" if self.code in _ERRORS else "refused"


class PolicyError(Refusal):
    """The policy does not load. `code` is BAD_POLICY or POLICY_UNTRUSTED."""
