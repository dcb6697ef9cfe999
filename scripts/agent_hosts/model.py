"""A mock model on loopback, with Anthropic's /v1/messages, and OpenAI's /v1/responses and /chat/completions.

It asks for each of its calls in turn, says DONE, and keeps every request.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def tools(request):
    """Each tool that the request offers, by name, with the namespace that it lies in."""
    listed = list(request.get("tools") or [])
    for item in request.get("input") or []:
        if item.get("type") == "additional_tools":
            listed += item["tools"]
    found = {}
    for tool in listed:
        if tool.get("type") == "namespace":
            found |= {inner["name"]: inner | {"namespace": tool["name"]} for inner in tool["tools"]}
        elif "function" in tool:
            found[tool["function"]["name"]] = tool["function"]
        else:
            found[tool.get("name") or tool["type"]] = tool
    return found


def results(request):
    """What the model has been told of its calls so far, as text."""
    messages = request.get("messages", [])
    blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
    found = [block["content"] for block in blocks if block["type"] == "tool_result"]
    found += [message["content"] for message in messages if message["role"] == "tool"]
    found += [item["output"] for item in request.get("input", []) if item.get("type", "").endswith("call_output")]
    return [result if isinstance(result, str) else json.dumps(result) for result in found]


def anthropic_events(request, call):
    usage = {"input_tokens": 1, "output_tokens": 1}
    number = len(results(request))
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request["model"], "content": []}
    if call:
        tool, arguments = call
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": tool["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "DONE"}
    yield {"type": "message_start", "message": message | {"stop_reason": None, "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def openai_events(request, call):
    number = len(results(request))
    item = {"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": "DONE"}]}
    if call:
        tool, arguments = call
        item = {"call_id": f"call_{number}", "name": tool["name"], "namespace": tool.get("namespace")}
        if tool["type"] == "custom":
            item |= {"type": "custom_tool_call", "input": arguments}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(arguments)}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    yield {"type": "response.created", "response": {"id": f"r{number}"}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": f"r{number}", "usage": usage}}


def chat_events(request, call):
    delta = {"role": "assistant", "content": "DONE"}
    if call:
        tool, arguments = call
        function = {"name": tool["name"], "arguments": json.dumps(arguments)}
        asked = {"index": 0, "id": f"call_{len(results(request))}", "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [asked]}
    yield {"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}]}


class Model(ThreadingHTTPServer):
    """`calls` are pairs of a tool's name and its arguments. `requests` has those that offered any tool."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_call(self, request):
        offered, done = tools(request), len(results(request))
        if offered:
            self.requests.append(request)
        if done < len(self.calls) and self.calls[done][0] in offered:
            name, arguments = self.calls[done]
            return offered[name], arguments
        return None


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        kind = "text/event-stream"
        if "count_tokens" in self.path:
            kind, body = "application/json", json.dumps({"input_tokens": 1})
        elif "/chat/" in self.path:
            stream = chat_events(request, self.server.next_call(request))
            body = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, stream), "[DONE]"])
        else:
            events = anthropic_events if "/messages" in self.path else openai_events
            stream = events(request, self.server.next_call(request))
            body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in stream)
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())
