"""How fast a gate downloads through `connect`, beside the same script run bare. All of it is on loopback.

Usage: python benchmarks/download.py [MIB [ROUNDS]]

The client reads into one buffer and drops it, and the server sends from another, so that the bare speed is as high
as Python can make it. The client times itself, from before it connects to the last byte.
"""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import gaterunner

RUNNERS = ("bwrap", "landlock")
# Only 127.0.0.1 is "localhost", so this address of the loopback is reached by the proxy.
FAR = "127.0.0.2"
CLIENT = """
import http.client, os, sys, time
route, host, port, size = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
start, path = time.perf_counter(), "/"
if route == "port":
    connection = http.client.HTTPConnection(host, port)
else:
    connection = http.client.HTTPConnection(os.environ["HTTP_PROXY"].removeprefix("http://"))
    if route == "tunnel":
        connection.set_tunnel(host, port)
    else:
        path = f"http://{host}:{port}/"
connection.request("GET", path)
answer, buffer, total = connection.getresponse(), bytearray(1 << 20), 0
while count := answer.readinto(buffer):
    total += count
assert total == size, total
print(size / (time.perf_counter() - start))
"""
ROUTES = {"port": "`localhost:PORT`", "tunnel": "the proxy, by CONNECT", "plain": "the proxy, in plain HTTP"}


def serve(listener: socket.socket, mebibytes: int) -> None:
    block = os.urandom(1 << 20)
    while True:
        with listener.accept()[0] as connection:
            connection.recv(1 << 16)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (mebibytes << 20))
            for _ in range(mebibytes):
                connection.sendall(block)


def start_server(host: str, mebibytes: int) -> list[str]:
    """The client's last arguments."""
    listener = socket.create_server((host, 0))
    threading.Thread(target=serve, args=(listener, mebibytes), daemon=True).start()
    return [host, str(listener.getsockname()[1]), str(mebibytes << 20)]


def output(gates: gaterunner.Runner, script: str, argv: list[str]) -> str:
    result = gates.run(script, argv)
    if result.status != "passed":
        sys.exit(f"{result.status}: {result.message}\n{result.stderr.text}\n{result.hints}")
    return result.stdout.text


def call_ms(workspace: Path, policy: Path | None, rounds: int) -> float:
    times = []
    with gaterunner.Runner(workspace, policy) as gates:
        for _ in range(rounds):
            start = time.perf_counter()
            output(gates, "empty.sh", [])
            times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main(mebibytes: int = 512, rounds: int = 5) -> None:
    near, far = start_server("127.0.0.1", mebibytes), start_server(FAR, mebibytes)
    print("| route | runner | GB/s | bare, GB/s | share of bare |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        os.environ["XDG_STATE_HOME"] = f"{root}/state"
        workspace, policy = Path(root, "workspace"), Path(root, "policy.toml")
        workspace.mkdir()
        (workspace / "client.py").write_text(CLIENT)
        (workspace / "empty.sh").write_text("")
        policy.write_text(f'connect = ["localhost:{near[1]}", "{FAR}:{far[1]}"]')
        for route, title in ROUTES.items():
            for runner in RUNNERS:
                gated, bare = [], []
                with gaterunner.Runner(workspace, policy, runner=runner) as gates:
                    for _ in range(rounds):
                        gated.append(float(output(gates, "client.py", [route, *(near if route == "port" else far)])))
                        bare.append(float(subprocess.check_output([sys.executable, "-c", CLIENT, "port", *near])))
                ours, theirs = statistics.median(gated) / 1e9, statistics.median(bare) / 1e9
                print(f"| {title} | {runner} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.0%} |", flush=True)
        with_it, without = call_ms(workspace, policy, rounds), call_ms(workspace, None, rounds)
    print(f"\nMedians of {rounds} downloads of {mebibytes} MiB, taken in turn with the bare ones.")
    print(f"An empty gate takes {with_it:.0f} ms with `connect`, and {without:.0f} ms without.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
