"""For test_batch.py, in a network namespace of its own: start a cluster, vet on it, and print what happened."""

import contextlib
import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import psutil
from distributed import Client

sys.path.insert(0, str(Path(__file__).parents[1]))
from harness import NO_LANDLOCK, marked, wait_until

ADDRESS = "tcp://127.0.0.1:8786"
folder, *vet = sys.argv[1:]
word = os.environ["MARKER"]  # as an argument, it would mark this process too
vet += ["--scheduler", ADDRESS, "--remote-workspace", f"{folder}/clone"]
assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))] == []
with socket.socket() as control:  # SIOCSIFFLAGS: bring loopback up
    fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 1))


def start(stack, name, *words, prefix=(), **more):
    os.mkdir(home := f"{folder}/{name}")
    env = {"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": os.environ["TMPDIR"], "LANG": "C.UTF-8", **more}
    with open(f"{home}/log", "w") as log:
        argv = [*prefix, sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
        process = stack.enter_context(subprocess.Popen(argv, env=env, stdout=log, stderr=log))
    stack.callback(process.kill)
    return process


with contextlib.ExitStack() as stack:
    start(stack, "scheduler", "scheduler", "--port", "8786")
    worker = ["worker", ADDRESS, "--nthreads", "1", "--no-nanny"]
    workers = {process.pid: process for process in (start(stack, name, *worker) for name in ("one", "two"))}
    start(stack, "unconfined", *worker, prefix=NO_LANDLOCK, GATERUNNER_BWRAP="/nowhere")
    with Client(ADDRESS, timeout=90) as client:
        client.wait_for_workers(3, timeout=90)
    seen = {}

    with subprocess.Popen([*vet, "fix", "slow", "edit"], stdout=subprocess.PIPE) as process:

        def busy_worker():
            with contextlib.suppress(psutil.Error):
                return {parent.pid for gate in marked(word + "-slow") for parent in gate.parents()} & workers.keys()

        workers[wait_until(busy_worker, 120).pop()].kill()
        seen["with a worker killed"] = json.loads(process.communicate()[0])

    with subprocess.Popen([*vet, "hangs"], stdout=subprocess.PIPE) as process:
        wait_until(lambda: marked(word), 120)
        process.send_signal(signal.SIGINT)
        unfinished = list(json.loads(process.communicate()[0])["unfinished"])
    seen["after the cancel"] = {"status": process.returncode, "gates": len(marked(word)), "unfinished": unfinished}
    seen["runs on the worker with no sandbox"] = len(list(Path(folder, "unconfined").glob("**/ledger.sqlite")))
print(json.dumps(seen))
