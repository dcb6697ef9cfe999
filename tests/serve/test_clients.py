"""The same story, told by both official clients."""

import json
import os
import subprocess
from pathlib import Path

import trio
from mcp import Client, StdioServerParameters

from harness import marked, marker, wait_until

NPM = Path(__file__).parent / "npm"


def judge(seen):
    def outcome(name):
        result = seen[name]["structuredContent"]
        assert text(name).startswith(result["status"] + ": ")
        return result["status"], result["code"], result["exit_code"], seen[name]["isError"]

    def text(name):
        return seen[name]["content"][0]["text"]

    assert seen["tools"] == ["run_gate", "list_gates", "read_output"]
    assert outcome("passed") == outcome("after") == ("passed", None, 0, False)
    assert "\nhello\n" in text("passed")
    assert outcome("failed") == ("failed", None, 3, False)
    assert outcome("refused") == ("refused", "OUTSIDE_ROOTS", None, True)
    assert outcome("timed_out") == ("stopped", "TOOL_TIMEOUT", None, False)
    assert outcome("malformed") == ("refused", "BAD_REQUEST", None, True)
    assert '["-q", "-x"]' in text("malformed")
    assert seen["spilled"]["structuredContent"]["stdout"]["truncated"]
    assert "\n25001\n" not in text("spilled")
    assert text("page").splitlines()[2:-1] == ["25000", "25001", "25002"]
    assert seen["was_running"] and seen["is_gone"]


def test_the_python_client(box, scripts):
    """It takes the newest protocol, which has no handshake. The other tests all shake hands."""
    command, *args = box.command("serve")
    word, seen = marker(), {}

    async def drive():
        server = StdioServerParameters(command=command, args=args, env=dict(os.environ))
        async with Client(server) as client:

            async def call(name, tool="run_gate", progress=None, **arguments):
                result = await client.call_tool(tool, arguments, progress_callback=progress)
                seen[name] = result.model_dump(by_alias=True)

            assert client.protocol_version >= "2026"
            seen["tools"] = [tool.name for tool in (await client.list_tools()).tools]
            await call("passed", script="echo.sh", argv=["hello"])
            await call("failed", script="echo.sh", argv=["no", "3"])
            await call("refused", script="../outside/gate.sh")
            await call("timed_out", script="hang.sh", argv=["slow"], timeout_s=0.3)
            await call("malformed", script="echo.sh", argv="-q -x")
            await call("spilled", script="count.sh")
            run_id = seen["spilled"]["structuredContent"]["run_id"]
            await call("page", "read_output", run_id=run_id, lines="25000:25002")
            with trio.CancelScope() as scope:

                async def cancel_on_progress(*_):
                    if marked(word + "-child"):
                        seen["was_running"] = True
                        scope.cancel()

                await call("never", progress=cancel_on_progress, script="hang.sh", argv=[word])
            seen["is_gone"] = await trio.to_thread.run_sync(wait_until, lambda: not marked(word + "-child"))
            await call("after", script="echo.sh", argv=["still here"])

    trio.run(drive)
    judge(seen)


def test_the_npm_client(box, scripts, needs):
    needs("node")
    needs((NPM / "node_modules").is_dir(), "`npm install` in tests/serve/npm")
    done = subprocess.run(["node", NPM / "drive.js", marker(), *box.command("serve")], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    judge(json.loads(done.stdout))
