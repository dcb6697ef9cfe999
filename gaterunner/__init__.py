"""Run a script in a sandbox, and get a verdict that can be believed.

The names in ``__all__`` are the public library. Every submodule is private.
"""

from .api import Runner, run
from .errors import PolicyError
from .result import Change, Failure, Output, Result, Sandbox, Tests, Usage
from .util.version import VERSION as _VERSION

__version__ = _VERSION
__all__ = ["Change", "Failure", "Output", "PolicyError", "Result", "Runner", "Sandbox", "Tests", "Usage", "run"]
