"""Run a script in a sandbox, and get a verdict that can be believed.

The names in ``__all__`` are the public library. Every submodule is private.
"""

from .errors import PolicyError
from .result import Change, Output, Result, Sandbox, Usage
from .runner import Runner, run

__version__ = "0.1.0"
__all__ = ["Change", "Output", "PolicyError", "Result", "Runner", "Sandbox", "Usage", "run"]
