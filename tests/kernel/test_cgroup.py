"""A delegated cgroup, played by a made-up folder: no test changes a real one."""

import os

import pytest

from gaterunner.kernel.supervise import cgroup
from gaterunner.onboard.limits import hard_limits
from gaterunner.policy.model import Request
from harness import Watcher, passed


@pytest.fixture
def parent(box, monkeypatch):
    folder = box.write(box.outside / "cgroup/cgroup.controllers", "cpu memory pids\n").parent
    monkeypatch.setenv("GATERUNNER_CGROUP", str(folder))
    box.policy('[limits]\nmemory = "100MiB"\ntmp_bytes = "28MiB"\nprocesses = 1000')
    return folder


def test_the_gate_joins_a_cgroup_with_the_policys_limits_before_it_starts(box, runner, parent):
    box.write("gate.sh", "echo started")
    seen = {}
    watcher = Watcher(lambda: seen.update({file.name: file.read_text() for file in parent.glob("run-*/*")}))
    with box.session(runner=runner) as session:
        passed(session.run(Request("gate.sh"), observers=[watcher]).result)
    limits = {"memory.max": str(128 << 20), "pids.max": "16000", "memory.oom.group": "1"}
    assert seen == {**limits, "cgroup.procs": str(watcher.pids[0])}
    assert (parent / "cgroup.subtree_control").read_text() == "+memory +pids"


@pytest.mark.parametrize(
    ("file", "events", "code"),
    [
        ("memory.events", "max 9\noom 1\noom_kill 1\n", "MEMORY_LIMIT"),
        ("memory.events", "max 9\noom 0\noom_kill 0\n", None),  # it only had to give back some page cache
        ("pids.events", "max 2\n", "PROCESS_LIMIT"),
    ],
)
def test_a_limit_that_linux_enforced_is_named(box, parent, file, events, code):
    box.write("gate.sh", "echo started")
    watcher = Watcher(lambda: (next(parent.glob("run-*")) / file).write_text(events))
    with box.session() as session:
        result = session.run(Request("gate.sh"), observers=[watcher]).result
    assert (result.status, result.code) == ("stopped" if code else "passed", code)


def test_doctor_calls_a_limit_hard_only_if_it_took(box, parent, monkeypatch):
    with box.session() as session:
        limits = session.policy.limits

    def kinds():
        return {name: said.split(":")[0] for name, said in hard_limits("landlock", os.environ, limits).items()}

    assert kinds() == {"memory": "hard", "processes": "hard", "tmp_bytes": "sampled"}
    with monkeypatch.context() as patch:
        write = cgroup._write
        patch.setattr(cgroup, "_write", lambda path, value: write(path, "max"))
        assert set(kinds().values()) == {"sampled"}
        passed(box.run("true", name="gate.sh"))
    (parent / "cgroup.controllers").write_text("cpu pids\n")
    assert set(kinds().values()) == {"sampled"}


@pytest.mark.parametrize(
    ("mark", "unit", "others", "is_ours"),
    [
        (b"1", "", "", True),
        (None, "[Scope]\nDelegate=yes\n", "", True),
        (None, "[Scope]\n", "", False),
        (b"1", "", "1\n", False),
    ],
)
def test_our_own_cgroup_is_used_only_if_delegated_to_us_alone(box, monkeypatch, mark, unit, others, is_ours):
    monkeypatch.setattr(cgroup, "USER_UNITS", str(box.root / "units"))
    monkeypatch.setattr(cgroup, "MOUNT", str(box.outside))
    with open("/proc/self/cgroup") as file:
        own = box.outside / file.read().rpartition("0::/")[2].strip()
    box.write(own / "cgroup.controllers", "memory pids\n")
    box.write(own / "cgroup.procs", f"{others}{os.getpid()}\n")
    box.write(box.root / "units" / own.name, unit)
    monkeypatch.setattr(os, "listxattr", lambda path: ["user.delegate"] if mark else [])
    monkeypatch.setattr(os, "getxattr", lambda path, name: mark)
    assert bool(cgroup.delegated({})) == is_ours
    assert (own / "gaterunner/cgroup.procs").exists() == (own / "cgroup.subtree_control").exists() == is_ours
