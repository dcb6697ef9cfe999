"""Hosts unlike this one: an older bwrap, a Python that lacks some calls, another machine, and a set-up that stalls."""

import os
import sys

import pytest

from gaterunner.kernel.sandbox import handle
from harness import DANGER, marked, marker, passed, wrap_bwrap

# What bwrap 0.6.1 says to the options that came later.
OLD_BWRAP = """
for word in argv:
    if word == "--size" or "overlay" in word and word.startswith("--"):
        sys.exit(f"bwrap: Unknown option {word}")
"""


@pytest.mark.parametrize("mode", ["read-only", "scratch"])
def test_a_bwrap_without_sizes_or_overlays_works_and_its_tmp_is_bounded(box, needs, monkeypatch, mode):
    needs("bwrap")
    box.policy('[limits]\ntmp_bytes = "7MiB"')
    monkeypatch.setenv("GATERUNNER_BWRAP", wrap_bwrap(box, OLD_BWRAP)["GATERUNNER_BWRAP"])
    source = """
        import os
        for found in map(os.statvfs, ["/tmp", "/var/tmp", "/dev/shm", "/run"]):
            print(found.f_blocks * found.f_frsize >> 20, found.f_flag & (os.ST_NOSUID | os.ST_NODEV))
    """
    result = box.run(source, mode=mode, runner="bwrap")
    assert (passed(result), result.sandbox.enforcement) == ("8 6\n" * 4, "full")


def test_a_python_without_the_newer_calls_runs_a_gate(box, runner):
    """conda-forge builds for an old libc. scripts/pythons tries the real thing."""
    box.write("gate.sh", "python3 -c 'import os; os.openpty()' && echo ran")
    box.write(
        box.outside / "lacking.py",
        """
        import os, sys
        for name in ("pidfd_open", "memfd_create"):
            vars(os).pop(name, None)
        def one_by_one(low, high, close=os.closerange):
            assert high - low < 100_000
            close(low, high)
        os.closerange = one_by_one
        sys.argv = sys.argv[3:]
        from gaterunner.cli import main
        main()
        """,
    )
    done = box.cli("run", "--runner", runner, "gate.sh", prefix=[sys.executable, box.outside / "lacking.py"])
    assert (done.returncode, done.stdout) == (0, "ran\n"), done.stderr


def test_on_another_architecture_only_an_unconfined_gate_runs(box, needs):
    needs("setarch")
    box.policy('limits.memory = "200MiB"')  # which only a close look shows the gate to keep
    source = """
        import os, time
        os.setsid()
        held = b"x" * (120 << 20)
        if os.fork():
            os.wait()
            print("ran")
        else:
            time.sleep(0.6)
    """
    box.write("gate.py", source)
    other = ["setarch", "linux32"]  # which changes only what uname says
    assert box.json("run", "gate.py", prefix=other)["code"] == "SANDBOX_UNAVAILABLE"
    unconfined = box.json("run", "--mode", DANGER, "gate.py", prefix=other)
    assert (unconfined["status"], unconfined["stdout"]["text"]) == ("passed", "ran\n")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(handle, "SETUP_S", 3)
    monkeypatch.setattr(handle, "_ANSWER_S", 1)


def test_a_bwrap_that_hangs_is_named_and_ended(box, needs, monkeypatch, impatient):
    needs("bwrap")
    monkeypatch.setattr(handle, "_ANSWER_S", 30)  # the monitor answers long before
    word = marker()
    env = wrap_bwrap(box, f"os.execv(sys.executable, ['python', '-c', 'import time; time.sleep(100)', {word!r}])")
    monkeypatch.setenv("GATERUNNER_BWRAP", env["GATERUNNER_BWRAP"])
    result = box.run("", runner="bwrap")
    assert result.code == "SANDBOX_UNAVAILABLE"
    assert f"not ready after 3 s: {env['GATERUNNER_BWRAP']} had not finished" in result.message
    assert not marked(word)


def test_a_launcher_that_never_starts_is_named_and_ended(box, monkeypatch, impatient):
    python = box.write(box.outside / "python", "#!/bin/sh\nexec /bin/sleep 100\n")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "_base_executable", str(python))
    result = box.run("", name="gate.sh")
    assert result.code == "SANDBOX_UNAVAILABLE"
    assert f"not ready after 3 s: the launcher did not start under {os.path.realpath(python)}" in result.message
