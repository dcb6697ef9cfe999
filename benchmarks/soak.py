"""Mixed calls from many callers: every verdict must be right, and nothing may be left. Usage: soak.py [CALLS]

Each scene runs in a process of its own, inside a mount namespace that gives it the state folder it needs, and a
network namespace that holds only the service that its gates connect to.
"""

import collections
import ctypes
import gc
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import trio

import gaterunner

CALLERS = 32
# How much each count may grow. Resident size includes what malloc keeps, freed, of 32 threads' buffers.
SLACK = {"malloc KiB": 256, "Python blocks": 1000, "resident KiB": 16 << 10}
GATE = """\
echo "$2"
case $1 in
    fail) exit 3 ;;
    hang) setsid sleep 60 & sleep 60 ;;
    flood) yes "$2" | head -c 4000000; sleep 60 ;;
    cache) echo "$2" > "$GATERUNNER_CACHE/last" || exit 4 ;;
    connect) exec 3<> "/dev/tcp/127.0.0.1/$PORT"; echo "$2" >&3; read -r echoed <&3; [ "$echoed" = "$2" ] || exit 5 ;;
    outlive) while [ -e "$0" ]; do sleep 0.1; done ;;
esac
echo x > "$TMPDIR/$2"
"""
PORT = 8642  # in the scene's own network namespace
POLICY = f"""\
limits.spill_bytes = "1MiB"
env.set.PORT = "{PORT}"
gates.cache = {{ script = "gate.sh", allow_args = [".*"], cache = true }}
gates.connect = {{ script = "gate.sh", allow_args = [".*"], connect = ["localhost:{PORT}"] }}
"""
KINDS = {  # the script (None for the named gate), its first argument, its time-out, and what must come of it
    "pass": ("gate.sh", "pass", None, ("passed", None, 0)),
    "fail": ("gate.sh", "fail", None, ("failed", None, 3)),
    "time-out": ("gate.sh", "hang", 0.2, ("stopped", "TOOL_TIMEOUT", None)),
    "cancel": ("gate.sh", "hang", None, None),
    "flood": ("gate.sh", "flood", None, ("stopped", "OUTPUT_LIMIT", None)),
    "cache": (None, "cache", None, ("passed", None, 0)),
    "connect": (None, "connect", None, ("passed", None, 0)),
    "refusal": ("../policy.toml", "pass", None, ("refused", "OUTSIDE_ROOTS", None)),
}
SCENES = {
    "load": [],
    "full disk": ["--size", "262144", "--tmpfs", "STATE"],
    "read-only state": ["--ro-bind", "STATE", "STATE"],
    "workspace deleted": [],
}


async def call(runner, number, tally):
    chance = random.Random(number)
    kind, word = chance.choice(list(KINDS)), f"call-{number}"
    script, action, timeout_s, expected = KINDS[kind]
    found = None
    with trio.move_on_after(chance.random() / 4 if kind == "cancel" else 120):
        result = await runner.arun(script, [action, word], gate=None if script else action, timeout_s=timeout_s)
        found = result.status, result.code, result.exit_code
        # A gate that ran out of time may not have got as far as printing.
        first_line = result.stdout.text.partition("\n")[0]
        if first_line != word and (first_line or kind not in ("time-out", "refusal")):
            found = "the wrong output", result.stdout.text[:100], result.message
    tally[kind if found == expected else f"WRONG: {kind} gave {found}"] += 1


async def mixed(runner, calls, tally, workspace):
    numbers = iter(range(calls))

    async def caller():
        for number in numbers:
            await call(runner, number, tally)

    async with trio.open_nursery() as service:
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(socket.create_server(("127.0.0.1", PORT))))
        service.start_soon(trio.serve_listeners, echo, [listener])
        async with trio.open_nursery() as nursery:
            for _ in range(CALLERS):
                nursery.start_soon(caller)
        service.cancel_scope.cancel()


async def echo(stream):
    await stream.send_all(await stream.receive_some())


async def deleted(runner, calls, tally, workspace):
    async def outlive(word):
        during = await runner.arun("gate.sh", ["outlive", word])
        found = during.status, (await runner.arun("gate.sh")).status
        tally["passed, then refused" if found == ("passed", "refused") else f"WRONG: {found}"] += 1

    async with trio.open_nursery() as nursery:
        for number in range(CALLERS):
            nursery.start_soon(outlive, str(number))
        # Each gate opens its spill as it prints its first line.
        while len(list(workspace.parent.glob("state/gaterunner/spills/*/stdout"))) < CALLERS:
            await trio.sleep(0.1)
        shutil.rmtree(workspace)


def census(root):
    while psutil.Process().num_threads() > 1:
        time.sleep(0.5)  # trio's idle threads end after 10 s, and malloc counts their caches as in use
    gc.collect()
    me = psutil.Process()
    inside = [each for each in psutil.process_iter() if _mounts(each.pid) == _mounts("self")]
    counts = {"processes": len({*inside, *me.children(recursive=True)}), "descriptors": me.num_fds()}
    return counts | {"temporary files": len(os.listdir(root / "tmp"))} | memory(me)


def memory(me):
    class Mallinfo(ctypes.Structure):
        _fields_ = [("fields", ctypes.c_size_t * 10)]

    libc = ctypes.CDLL(None)
    libc.mallinfo2.restype = Mallinfo
    _, _, _, _, mapped, _, _, used, _, _ = libc.mallinfo2().fields
    counts = {"malloc KiB": (mapped + used) >> 10, "Python blocks": sys.getallocatedblocks()}
    return counts | {"resident KiB": me.memory_info().rss >> 10}


def _mounts(pid):
    try:
        return os.readlink(f"/proc/{pid}/ns/mnt")
    except OSError:
        return None


def play(scene, name, calls, root):
    workspace = root / "workspace"

    def serve(work, calls):
        tally = collections.Counter()
        with gaterunner.Runner(workspace, root / "policy.toml", runner=name) as runner:
            trio.run(work, runner, calls, tally, workspace)
        return tally

    warming = serve(mixed, min(calls, 300))  # imports, threads and malloc's arenas
    if scene == "workspace deleted":
        shutil.rmtree(root / "state/gaterunner/spills")
    before, begun = census(root), time.monotonic()
    tally = serve(deleted if scene == "workspace deleted" else mixed, calls)
    taken_s, after = time.monotonic() - begun, census(root)
    has_grown = any(after[what] > before[what] + SLACK.get(what, 0) for what in before)
    is_clean = not has_grown and "WRONG" not in str([*warming, *tally])
    print(f"{name}, {scene}: {'clean' if is_clean else 'NOT CLEAN'}, {taken_s:.0f} s")
    print(f"  {dict(tally)}", *(kind for kind in warming if "WRONG" in kind))
    print(" ", ", ".join(f"{what} {before[what]} -> {after[what]}" for what in before), flush=True)
    return is_clean


def stage(scene, name, calls):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # short, as it holds TMPDIR
        root = Path(folder)
        for part in ("workspace", "state", "tmp", "home"):
            (root / part).mkdir()
        (root / "workspace/gate.sh").write_text(GATE)
        (root / "policy.toml").write_text(POLICY)
        mounts = [word.replace("STATE", f"{root}/state") for word in SCENES[scene]]
        argv = ["bwrap", "--unshare-net", "--dev-bind", "/", "/", *mounts]
        argv += [sys.executable, __file__, scene, name, str(calls), root]
        env = {"PATH": os.environ["PATH"], "HOME": f"{root}/home"}
        env |= {"XDG_STATE_HOME": f"{root}/state", "TMPDIR": f"{root}/tmp"}
        return subprocess.run(argv, env=env, timeout=1800).returncode == 0


if __name__ == "__main__":
    if len(sys.argv) == 5:
        sys.exit(not play(sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4])))
    most = int(sys.argv[1]) if sys.argv[1:] else 5000
    plays = [
        (scene, name, most if scene == "load" else min(most, 300)) for name in ("bwrap", "landlock") for scene in SCENES
    ]
    sys.exit(not all([stage(*each) for each in plays]))  # noqa: C419  (every scene runs)
