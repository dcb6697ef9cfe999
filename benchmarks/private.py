"""What `private` costs on Landlock. Usage: python benchmarks/private.py [CALLS]

A gate times CALLS of each kind. The figures are the medians of five such runs, in microseconds for one call.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import gaterunner

GATE = """
import json, os, socket, subprocess, sys, time
calls = int(sys.argv[1])
def connect():
    socket.create_connection(server.getsockname()).close()
    server.accept()[0].close()
work = {
    "open and close a file": (calls, lambda: os.close(os.open(__file__, os.O_RDONLY))),
    "stat a file": (calls, lambda: os.stat(__file__)),
    "start Python": (calls // 200 + 1, lambda: subprocess.run([sys.executable, "-c", "import json"], check=True)),
}
try:
    server = socket.create_server(("127.0.0.1", 0))
    work["connect to its own server"] = (calls // 10 + 1, connect)
except PermissionError:
    pass
times = {}
for name, (count, step) in work.items():
    begun = time.perf_counter()
    for _ in range(count):
        step()
    times[name] = (time.perf_counter() - begun) / count * 1e6
print(json.dumps(times))
"""
POLICIES = {
    "no sandbox": 'mode = "danger-full-access"',
    "Landlock": 'runner = "landlock"',
    '"loopback"': 'runner = "landlock"\nprivate = ["loopback"]',
    '"shm"': 'runner = "landlock"\nprivate = ["shm"]',
}


def measure(folder: Path, policy: str, calls: int) -> dict[str, float]:
    (folder / "policy.toml").write_text(policy)
    runs = []
    with gaterunner.Runner(folder / "workspace", folder / "policy.toml") as gates:
        for _ in range(5):
            result = gates.run("gate.py", [str(calls)])
            if result.status != "passed":
                sys.exit(f"the gate did not pass: {result.message or result.stderr.text}")
            runs.append(json.loads(result.stdout.text))
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def main(calls: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "workspace").mkdir()
        (folder / "workspace/gate.py").write_text(GATE)
        columns = {title: measure(folder, policy, calls) for title, policy in POLICIES.items()}
    print("| µs for one |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for kind in columns["no sandbox"]:
        figures = [f"{column[kind]:,.1f}" if kind in column else "denied" for column in columns.values()]
        print(f"| {kind} |", " | ".join(figures), "|")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4000)
