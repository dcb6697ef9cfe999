"""The cap and the spill, with real gates."""

import os
import pty
import stat
import subprocess
import time
from pathlib import Path

import pytest

from gaterunner.session.output import pruning
from harness import passed

NUMBERS = "import sys\nfor n in range(1, 20001): print('line', n)\nprint('the error', file=sys.stderr); sys.exit(1)"


def size(result):
    return len((result.stdout.text + result.stderr.text).encode())


def test_a_long_stream_keeps_its_ends_and_spills_every_byte(box, runner):
    result = box.run(NUMBERS, runner=runner)
    spill = Path(result.stdout.spill)
    assert spill.read_text() == "".join(f"line {n}\n" for n in range(1, 20001))
    assert (stat.S_IMODE(spill.stat().st_mode), stat.S_IMODE(box.state.stat().st_mode)) == (0o600, 0o700)
    assert (result.stdout.bytes, result.stdout.truncated) == (spill.stat().st_size, True)
    assert 16000 < size(result) <= 16384
    head, marker, tail = result.stdout.text.partition(f" bytes cut; all of it is in {spill} ...]\n")
    head, _, missing = head.rpartition("\n[... ")
    assert marker and head.startswith("line 1\n") and tail.endswith("line 20000\n") and len(tail) > 2 * len(head)
    assert len(head) + int(missing) + len(tail) == result.stdout.bytes
    assert result.to_dict()["stderr"] == {"text": "the error\n", "bytes": 10, "truncated": False, "spill": None}


def test_one_huge_line_does_not_bury_the_error(box, runner):
    result = box.run("print('x' * 3_000_000, end=''); print('the error')", runner=runner)
    assert result.stdout.text.endswith("xthe error\n")
    assert size(result) <= 16384


def test_cjk_text_is_cut_between_characters_at_every_offset(box, runner):
    box.write("gate.py", "import sys; pad = 'a' * int(sys.argv[1]); print(pad + '漢字😀' * 4000 + pad)")
    with box.runner(runner=runner) as gates:
        for offset in range(10):
            result = gates.run("gate.py", [str(offset)])
            assert result.stdout.truncated and "\ufffd" not in result.stdout.text
            assert size(result) <= 16384


def test_invalid_bytes_and_escapes_do_no_harm(box):
    noise = b"\xff\x00\x1b[31mred\x1b[0m\x1b]0;title\x07\x1b[2Jend\n"
    result = box.run(f"import os; os.write(1, {noise}); os.write(2, {noise} * 2000)")
    assert result.stdout.text == "\ufffd\\x00red\\x1b]0;title\\x07\\x1b[2Jend\n"
    assert size(result) <= 16384
    assert Path(result.stderr.spill).read_bytes() == noise * 2000


def test_a_flood_is_stopped_at_the_spill_limit(box, runner):
    box.policy('limits.spill_bytes = "1MiB"')
    result = box.run("head -c 200M /dev/zero | tr '\\0' x", name="gate.sh", runner=runner)
    assert (result.status, result.code) == ("stopped", "OUTPUT_LIMIT")
    assert 1 << 20 <= os.path.getsize(result.stdout.spill) <= 2 << 20
    passed(box.run("head -c 1M /dev/zero", name="gate.sh", runner=runner))


def test_without_a_state_folder_the_verdict_and_the_cap_hold(box, runner, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(box.write(box.outside / "a-file")))
    result = box.run(NUMBERS, runner=runner)
    assert (result.status, result.stdout.truncated, result.stdout.spill) == ("failed", True, None)
    assert size(result) <= 16384
    assert "not kept: Not a directory" in result.stdout.text
    assert "stdout could not be spilled" in result.hints[0]
    assert "the ledger could not be written" in result.hints[-1]


@pytest.mark.parametrize("mount", [["--size", "131072", "--tmpfs"], ["--ro-bind", "/usr"]], ids=["full", "read-only"])
def test_on_a_full_or_read_only_disk_too(box, runner, mount):
    box.state.parent.mkdir()
    prefix = ["bwrap", "--unshare-user", "--dev-bind", "/", "/", *mount, str(box.state.parent)]
    box.write("gate.py", NUMBERS)
    result = box.json("run", "--runner", runner, "gate.py", prefix=prefix)
    assert (result["status"], result["exit_code"], result["stdout"]["spill"]) == ("failed", 1, None)
    assert result["stdout"]["text"].endswith("line 20000\n")
    assert "stdout could not be spilled" in result["hints"][0]


def test_spills_are_pruned_by_age_and_by_size(box):
    def plant(name, age_s, length):
        path = box.write(box.state / "spills" / name / "stdout")
        os.truncate(path, length)
        os.utime(path, (time.time() - age_s,) * 2)

    plant("ancient", pruning.KEEP_S + 60, 1)
    plant("recent", 600, 1)
    assert {path.name for path in box.state.glob("spills/*")} | {run := box.run(NUMBERS).run_id} > {"recent", run}
    assert {path.name for path in box.state.glob("spills/*")} == {"recent", run}
    plant("large-newer", 700, pruning.KEEP_BYTES * 2 // 3)
    plant("large-older", 800, pruning.KEEP_BYTES * 2 // 3)
    later = box.run(NUMBERS).run_id
    assert {path.name for path in box.state.glob("spills/*")} == {"recent", run, later, "large-newer"}


def test_the_output_command_reads_and_searches_a_spill(box):
    run = box.run(NUMBERS).run_id
    assert box.cli("output", run, "--lines", "2:3").stdout == "line 2\nline 3\n"
    assert box.cli("output", run, "--grep", r"e 1999[89]$").stdout == "19998:line 19998\n19999:line 19999\n"
    assert box.cli("output", run, "--stream", "stderr").stdout == "the error\n"
    assert box.json("output", run, "--lines", "20000:")["lines"] == [{"line": 20000, "text": "line 20000\n"}]
    assert box.cli("output", run, "--grep", "nowhere").returncode == 1
    for words in (["../spills/" + run], ["unknown"], [run, "--lines", "3:2"], [run, "--grep", "("]):
        done = box.cli("output", *words)
        assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (2, "", False)


def test_a_terminal_sees_output_live_and_inert(box):
    box.write("gate.sh", r"printf 'early\033[2J\n'; while [ ! -e seen ]; do sleep 0.01; done; echo late")
    master, peer = pty.openpty()
    command = box.command("run", "--timeout", "30", box.workspace / "gate.sh")
    with subprocess.Popen(command, stdout=peer, stderr=peer) as host, open(master, "rb", 0) as screen:
        os.close(peer)
        assert screen.readline() == b"early\\x1b[2J\r\n"
        box.write("seen")
        assert screen.readline() == b"late\r\n"
        assert screen.readline().startswith(b"gaterunner: passed")
    assert host.returncode == 0
