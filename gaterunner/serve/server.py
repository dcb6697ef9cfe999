"""MCP over standard input and output, until the host leaves or a signal comes."""

from __future__ import annotations

import json
import logging
import os
import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import mcp.types
import trio
from mcp import MCPError
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from gaterunner.policy.model import Policy
from gaterunner.session.follower import Follower
from gaterunner.session.tool_schemas import Tool
from gaterunner.util import tables
from gaterunner.util.text import listed, quoted
from gaterunner.util.version import VERSION

from . import brief, stdio
from .answers import Answer, encodable
from .scheduler import Progress
from .tools import Settings, Tools

PROGRESS_S = 1
_NOTIFIES = NotificationOptions(tools_changed=True)


def serve(policy: Policy, settings: Settings) -> int:
    """Serve until the end, and return the exit status. No gate is left by then."""
    # The SDK logs each malformed request. If nobody reads stderr, that would in the end block the whole server.
    logging.getLogger("mcp").setLevel(logging.ERROR)
    return trio.run(_serve, policy, settings)


async def _serve(policy: Policy, settings: Settings) -> int:
    status = 0
    endings = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup, it stays ignored
        endings.append(signal.SIGHUP)
    with trio.open_signal_receiver(*endings) as signals, closing(Follower(policy)) as follower:
        async with trio.open_nursery() as nursery:

            async def end_on_signal() -> None:
                nonlocal status
                status = 128 + await anext(signals)
                nursery.cancel_scope.cancel()

            nursery.start_soon(end_on_signal)
            server = _server(follower, settings, nursery)
            wire: Any
            with stdio.claim(nursery) as wire:
                async with stdio_server(wire, wire) as (incoming, outgoing):
                    await server.run(incoming, outgoing, server.create_initialization_options(_NOTIFIES))
                await wire.drain()
            nursery.cancel_scope.cancel()
    return status


def _server(follower: Follower, settings: Settings, background: trio.Nursery) -> Server[Any]:
    latest = Tools(follower.session, settings)
    announced = latest.offered

    @contextmanager
    def in_force() -> Iterator[Tools]:
        nonlocal latest
        with follower.loan() as session:
            latest = latest.under(session)
            yield latest

    async def list_tools(_context: object, _params: object) -> mcp.types.ListToolsResult:
        nonlocal announced
        with in_force() as tools:
            announced = tools.offered
            return mcp.types.ListToolsResult(tools=[_published(tool, tools) for tool in tools.offered.values()])

    async def call_tool(
        context: ServerRequestContext[Any], params: mcp.types.CallToolRequestParams
    ) -> mcp.types.CallToolResult:
        nonlocal announced
        with in_force() as tools:
            if tools.offered != announced:
                announced = tools.offered
                await context.session.send_tool_list_changed()
            return await answer(tools, context, params)

    async def answer(
        tools: Tools, context: ServerRequestContext[Any], params: mcp.types.CallToolRequestParams
    ) -> mcp.types.CallToolResult:
        if params.name not in tools.offered:
            message = f"no tool is named {quoted(params.name)}; this policy offers: {listed(list(tools.offered))}"
            raise MCPError(mcp.types.INVALID_PARAMS, message)
        progress = Progress()
        if "progress_token" in (context.meta or {}):
            background.start_soon(_report, context, progress)  # left to end by itself, so no answer waits for it
        try:
            return _result(await tools.call(params.name, params.arguments or {}, progress))
        finally:
            progress.message = None

    server: Server[Any] = Server(
        "gaterunner",
        version=VERSION,
        instructions=latest.instructions(),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    server.middleware.clear()  # OpenTelemetry's, which costs each call a span that nothing here exports
    return server


async def _report(context: ServerRequestContext[Any], progress: Progress) -> None:
    """Report a call's progress as the seconds since it came. The figure must grow, and a gate's total is unknown."""
    begun = trio.current_time()
    while True:
        await trio.sleep(PROGRESS_S)
        if progress.message is None:
            return
        await context.session.report_progress(round(trio.current_time() - begun, 1), message=progress.message)


def _published(tool: Tool, tools: Tools) -> mcp.types.Tool:
    name = tool["name"]
    fields = {
        **tool,
        "annotations": {"read_only_hint": tools.is_harmless(name), "open_world_hint": tools.is_open(name)},
    }
    if name == "run_gate":
        with open(os.path.join(tables.DATA, "result.schema.json")) as file:
            schema = json.load(file)
        fields["output_schema"] = brief.result_schema(schema) if tools.is_brief else schema
    return mcp.types.Tool.model_validate(fields)


def _result(answer: Answer) -> mcp.types.CallToolResult:
    content: list[mcp.types.ContentBlock] = [mcp.types.TextContent(type="text", text=encodable(answer.text))]
    if answer.structured is None:
        return mcp.types.CallToolResult(content=content, is_error=answer.is_error)
    structured = encodable(answer.structured)
    return mcp.types.CallToolResult(content=content, structured_content=structured, is_error=answer.is_error)
