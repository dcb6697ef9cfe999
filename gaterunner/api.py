"""The library: `Runner` and `run`."""

from __future__ import annotations

import os

from gaterunner.policy.load import open_policy
from gaterunner.policy.model import Request
from gaterunner.session.core import Session, unloaded
from gaterunner.util.record import LazyModule

from .errors import PolicyError
from .result import Result

TYPE_CHECKING = False  # importing typing would cost `gaterunner run` 2.6 ms
if TYPE_CHECKING:
    import typing
    from collections import abc
else:
    globals().update(typing=LazyModule("typing"), abc=LazyModule("collections.abc"))

Path = str | os.PathLike[str]


class Runner:
    """Runs many gates under one policy, from any thread.

    These arguments are the operator's. `workspace` is found from the current folder if it is not given.
    `policy` is a path from the workspace. `mode` and `runner` replace the policy's, and `accept_gaps` adds
    to it. The policy and the environment are read once, here.

    Between calls a Runner keeps an idle helper process and a prepared sandbox: close it, or use `with`.

    Raises PolicyError if the policy does not load.
    """

    def __init__(
        self,
        workspace: Path | None = None,
        policy: Path | None = None,
        mode: str | None = None,
        *,
        runner: str | None = None,
        accept_gaps: abc.Sequence[str] = (),
    ) -> None:
        self._session = Session(open_policy(_text(workspace), _text(policy), mode, runner, accept_gaps))

    def run(
        self,
        script: Path | None = None,
        argv: abc.Sequence[str] = (),
        *,
        gate: str | None = None,
        cwd: Path | None = None,
        mode: str | None = None,
        timeout_s: float | None = None,
    ) -> Result:
        """Run a script, or a named gate, and return when nothing is left of it.

        These arguments are the caller's, and may come unchecked from an agent: none can widen anything.
        Refusals, time-outs and an unavailable sandbox are results, not exceptions.
        """
        return self._session.call(Request(script, argv, gate, cwd, mode, timeout_s))

    async def arun(
        self,
        script: Path | None = None,
        argv: abc.Sequence[str] = (),
        *,
        gate: str | None = None,
        cwd: Path | None = None,
        mode: str | None = None,
        timeout_s: float | None = None,
    ) -> Result:
        """`run`, under trio or asyncio. If the task is cancelled, the gate is gone before that is raised."""
        from gaterunner.session.aio import cancellable

        request = Request(script, argv, gate, cwd, mode, timeout_s)
        return await cancellable(lambda cancel: self._session.call(request, cancel))

    def tool_schema(self) -> dict[str, typing.Any] | None:
        """`run_gate` under this policy, for a model's API: its `name`, `description` and `input_schema`.

        The schema's properties are arguments of `run`. None if the policy has no roots and no gates.
        """
        from gaterunner.session.tool_schemas import run_gate

        tool = run_gate(self._session.policy)
        return dict(tool) if tool else None

    def close(self) -> None:
        """Cancel the calls under way and end the helper process. A later call raises ValueError."""
        self._session.close()

    def __enter__(self) -> typing.Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_session"):
            self.close()


def run(
    script: Path | None = None,
    argv: abc.Sequence[str] = (),
    *,
    gate: str | None = None,
    cwd: Path | None = None,
    timeout_s: float | None = None,
    workspace: Path | None = None,
    policy: Path | None = None,
    mode: str | None = None,
    runner: str | None = None,
    accept_gaps: abc.Sequence[str] = (),
) -> Result:
    """Run one gate. A policy that does not load is a result too.

    `workspace` and all that follows it are `Runner`'s arguments, and so the operator's: here `mode` can
    widen. Give an agent's arguments to `Runner.run` instead.
    """
    request = Request(script, argv, gate, cwd, None, timeout_s)
    try:
        loaded = open_policy(_text(workspace), _text(policy), mode, runner, accept_gaps)
    except PolicyError as error:
        return unloaded(error, request, _text(workspace))
    with Session(loaded, standby=False) as session:
        return session.call(request)


def _text(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)
