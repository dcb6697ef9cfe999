"""Give `run_gate` to a function-calling loop, through the library.

    python examples/function_calling.py

`scripted_model` stands in for a model's API, so this needs no key and no network. The gates really run.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import gaterunner

Message = dict[str, Any]


def answer(runner: gaterunner.Runner, tool: Message, arguments: str) -> Message:
    """One tool call. `Runner.run` checks every value, so only the names need checking here."""
    names = tool["input_schema"]["properties"].keys()
    try:
        given = json.loads(arguments)
    except ValueError:
        given = None
    if not (isinstance(given, dict) and given.keys() <= names):
        return {"status": "refused", "message": f"send a JSON object with only these keys: {', '.join(names)}"}
    return runner.run(**given).to_dict()


def converse(runner: gaterunner.Runner, task: str) -> str:
    tool = runner.tool_schema()
    if tool is None:
        return "the policy lets nothing run"
    # The shape that chat-completion APIs take. Anthropic's takes `tool` as it is.
    function = {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}
    messages: list[Message] = [{"role": "user", "content": task}]
    while True:
        reply = scripted_model(messages, tools=[{"type": "function", "function": function}])
        messages.append(reply)
        if not reply.get("tool_calls"):
            return str(reply["content"])
        for call in reply["tool_calls"]:
            result = answer(runner, tool, call["function"]["arguments"])
            print(f"run_gate {call['function']['arguments']} -> {result['status']}")
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})


def scripted_model(messages: list[Message], tools: list[Message]) -> Message:
    """Makes two mistakes that models make, then the right call, and reports what came of it."""
    attempts = [{"command": "python test_sum.py"}, {"script": "test_sum.py -v"}, {"script": "test_sum.py"}]
    results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    if len(results) == len(attempts):
        last = results[-1]
        return {"role": "assistant", "content": f"{last['status']}: {last['message'] or last['stdout']['text']}"}
    function = {"name": tools[0]["function"]["name"], "arguments": json.dumps(attempts[len(results)])}
    return {"role": "assistant", "tool_calls": [{"id": f"call-{len(results)}", "function": function}]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as workspace:
        Path(workspace, "test_sum.py").write_text("assert sum([1, 2]) == 3\nprint('the sum is right')\n")
        with gaterunner.Runner(workspace) as runner:
            print(converse(runner, "Do the tests pass?").strip())
