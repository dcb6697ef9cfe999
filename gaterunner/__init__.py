"""Run a script in a sandbox, and get a verdict that can be believed.

The names in ``__all__`` are the public library. Every submodule is private.
"""

from .api import Runner, run
from .errors import PolicyError
from .result import Change, Output, Result, Sandbox, Usage

__version__ = "0.1.0"
__all__ = ["Change", "Output", "PolicyError", "Result", "Runner", "Sandbox", "Usage", "run"]
