import functools
import itertools
import json
import sqlite3
import subprocess
from contextlib import closing

import psutil
import pytest

SCRIPTS = {
    "echo.sh": 'echo "$1"; exit "${2:-0}"',
    "count.sh": "seq 1 50000; echo oops >&2",
    # A grandchild that carries the marker, and that only SIGKILL ends if asked for a stubborn one.
    "hang.sh": """[ -n "$2" ] && trap '' TERM; bash -c 'sleep 100; :' "$1-child" & echo begun; sleep 100; :""",
    "wait.sh": 'until [ -e "$1" ]; do sleep 0.02; done; echo "$1"',
}


class Host:
    """Speaks bare JSON-RPC to a real server, so that a test controls every byte, and the process."""

    def __init__(self, box, *words, **settings):
        self._log = box.root / "server.log"
        with self._log.open("w") as log:
            self.server = subprocess.Popen(
                box.command("serve", *words), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, **settings
            )
        self.process = psutil.Process(self.server.pid)
        self.answers, self.notices, self._ids = {}, [], itertools.count(1)
        self.tool_changes = 0
        self.rejections = []  # the codes of errors that answer no request
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        self.greeting = self.wait(self.ask("initialize", hello))
        self.send({"method": "notifications/initialized"})

    def write(self, data):
        self.server.stdin.write(data)
        self.server.stdin.flush()

    def send(self, message):
        self.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")

    def ask(self, method, params):
        self.send({"id": (number := next(self._ids)), "method": method, "params": params})
        return number

    def start(self, tool, /, **arguments):
        return self.ask("tools/call", {"name": tool, "arguments": arguments})

    def cancel(self, number):
        self.send({"method": "notifications/cancelled", "params": {"requestId": number}})

    def receive(self):
        line = self.server.stdout.readline()
        assert line, self.log
        message = json.loads(line)
        if message.get("id", "") is None:
            self.rejections.append(message["error"]["code"])
        elif "id" in message:
            assert message["id"] not in self.answers
            self.answers[message["id"]] = message
        elif message["method"] == "notifications/tools/list_changed":
            self.tool_changes += 1
        else:
            self.notices.append(message["params"])

    def wait(self, number):
        """The result, with its one block of text as `text`; or the protocol's error."""
        while number not in self.answers:
            self.receive()
        result = self.answers[number].get("result") or self.answers[number]
        if "content" in result:
            [block] = result["content"]
            return result | {"text": block["text"]}
        return result

    def call(self, tool, /, **arguments):
        return self.wait(self.start(tool, **arguments))

    def run(self, **arguments):
        return self.call("run_gate", **arguments)["structuredContent"]

    def tools(self):
        return {tool["name"]: tool for tool in self.wait(self.ask("tools/list", {}))["tools"]}

    def progress(self, tool, /, **arguments):
        """Start a call, and return its id with its first progress message."""
        token = f"token-{next(self._ids)}"
        number = self.ask("tools/call", {"name": tool, "arguments": arguments, "_meta": {"progressToken": token}})
        while not (heard := [notice for notice in self.notices if notice["progressToken"] == token]):
            assert number not in self.answers, self.answers[number]
            self.receive()
        return number, heard[0]["message"]

    @property
    def log(self):
        return self._log.read_text()

    def close(self):
        try:
            self.server.stdin.close()
            self.server.wait(30)
        finally:
            self.server.kill()
            self.server.wait()
            self.server.stdout.close()
        assert "Traceback" not in self.log, self.log


@pytest.fixture
def scripts(box):
    for name, source in SCRIPTS.items():
        box.write(name, source)


@pytest.fixture
def start_host(box):
    """Starts a server for any workspace below this box."""
    hosts = []

    def start(workspace_box, *words, **settings):
        hosts.append(Host(workspace_box, *words, **settings))
        return hosts[-1]

    yield start
    for host in hosts:
        host.close()


@pytest.fixture
def serve(box, scripts, start_host):
    return functools.partial(start_host, box)


@pytest.fixture
def ledger(box):
    """The ledger's finished calls, as {run_id: (status, code)}."""

    def read():
        with closing(sqlite3.connect(box.state / "ledger.sqlite")) as db:
            rows = db.execute("SELECT run_id, status, code FROM rows WHERE kind = 'end'").fetchall()
        return {run_id: (status, code) for run_id, status, code in rows}

    return read
