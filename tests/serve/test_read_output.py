import io
import re
import shutil

import psutil
from hypothesis import given
from hypothesis import strategies as st

from gaterunner.ledger import paging
from harness import marker, wait_until

CAP = 2048


def body(answer):
    """The lines inside the fence."""
    assert not answer["isError"] and len(answer["text"].encode()) <= CAP, answer
    found = re.search(r"^<(std...-\w+)>\n(.*)\n</\1>\Z", answer["text"], re.M | re.S)
    return found[2].split("\n") if found else []


def test_pages_fit_the_cap_and_add_up_to_the_whole(box, serve):
    box.policy(f"[limits]\noutput_bytes = {CAP}")
    host = serve()
    box.write("print.py", "import sys\nfor n in range(1, 901): print(n, 'é\\x01' * (n % 7))\nsys.exit('bad')")
    run_id = host.run(script="print.py")["run_id"]

    def gather(**arguments):
        rows, lines = [], "1:"
        while lines:
            answer = host.call("read_output", run_id=run_id, lines=lines, **arguments)
            rows += body(answer)
            lines = (more := re.search(r'^more: lines "(.*)"', answer["text"], re.M)) and more[1]
        return rows

    printed = {n: f"{n} " + "é\\x01" * (n % 7) for n in range(1, 901)}
    assert gather() == list(printed.values())
    assert gather(grep=r"[05] ") == [f"{n}:{row}" for n, row in printed.items() if n % 5 == 0]
    assert body(host.call("read_output", run_id=run_id, grep="^7", lines="8:71")) == ["70:70 ", "71:" + printed[71]]
    assert body(host.call("read_output", run_id=run_id, stream="stderr")) == ["bad"]
    assert "stderr has output too" in host.call("read_output", run_id=run_id)["text"]
    assert host.call("read_output", run_id=run_id, lines="901:")["text"].startswith("no such lines of stdout")
    assert "stdout is empty" in host.call("read_output", run_id=host.run(script="nothing.sh")["run_id"])["text"]

    box.write("long.py", "import sys\nprint('x' * 3000000 + 'needle' + 'y' * 9000, 'end', sep='\\n', file=sys.stderr)")
    run_id = host.run(script="long.py")["run_id"]
    assert [row[-6:] for row in gather()] == ["x[...]", "end"]
    assert "xneedley" in body(host.call("read_output", run_id=run_id, grep="needle"))[0]
    assert [row[:3] for row in gather(grep="x|end")] == ["1:x", "2:e"]


def test_only_this_servers_runs_and_only_by_id(box, serve):
    host = serve()
    theirs, ours = box.run("print('their output')"), host.run(script="count.sh")
    assert (box.state / "spills" / theirs.run_id / "stdout").exists()
    run_id = ours["run_id"]
    for arguments, lesson in [
        ({"run_id": theirs.run_id}, "this server has no run"),
        ({"run_id": f"{run_id}/../{theirs.run_id}"}, "this server has no run"),
        ({"run_id": ours["stdout"]["spill"]}, "not a path"),
        ({"run_id": run_id, "stream": f"../{theirs.run_id}/stdout"}, 'one of "stdout", "stderr"'),
        ({"run_id": run_id, "path": "/"}, "unknown argument 'path'"),
        ({}, "'run_id' is a required property"),
        ({"run_id": run_id, "lines": 5}, "lines must be a string"),
        ({"run_id": run_id, "lines": "9:3"}, "such as 10:40"),
        ({"run_id": run_id, "grep": "(\0"}, "is not a regular expression"),
        ({"run_id": run_id, "grep": "(" * 1000}, "is not a regular expression"),
        ({"run_id": run_id, "grep": "a" * 1001}, "at most 1000"),
    ]:
        answer = host.call("read_output", **arguments)
        assert answer["isError"] and answer["text"].startswith("refused: BAD_REQUEST") and lesson in answer["text"]
    assert body(host.call("read_output", run_id=run_id, lines="7")) == ["7"]
    shutil.rmtree(box.state / "spills" / run_id)
    assert "no longer kept" in host.call("read_output", run_id=run_id)["text"]


def test_a_pathological_pattern_holds_up_nothing(box, serve, runner, ledger):
    host = serve("--runner", runner)
    run_id = host.run(script="echo.sh", argv=["aaa\n" + "a" * 80 + "!"])["run_id"]
    assert body(host.call("read_output", run_id=run_id, grep="(((a{999}){999}){999})|!")) == ["2:" + "a" * 80 + "!"]
    pattern = f"^(a|aa)+$|{marker()}"
    endless = host.start("read_output", run_id=run_id, grep=pattern)

    def searches():
        return [found for found in psutil.process_iter(["cmdline"]) if pattern in str(found.info["cmdline"])]

    wait_until(searches)
    assert host.run(script="echo.sh")["status"] == "passed"
    if runner == "landlock":  # the limit takes seconds, so one runner waits for it and the other cancels
        host.cancel(endless)
    else:
        answer = host.wait(endless)
        assert body(answer) == ["1:aaa"] and "incomplete: grep was stopped" in answer["text"]
    wait_until(lambda: not searches() and len(list((box.state / "spills").iterdir())) == 2)
    assert len(ledger()) == 2


@given(st.lists(st.sampled_from([b"a", b"\n", b"\r"]), max_size=30).map(b"".join), st.integers(1, 12))
def test_skipping_by_blocks_finds_the_same_lines(data, first):
    lines = io.BytesIO(data).readlines()
    whole, paging.PIECE_BYTES = paging.PIECE_BYTES, 4
    try:
        found = {}
        for number, piece in paging.select(io.BytesIO(data), first, None, None):
            found[number] = found.get(number, b"") + piece
        assert paging.count(io.BytesIO(data)) == len(lines)
    finally:
        paging.PIECE_BYTES = whole
    assert found == dict(enumerate(lines[first - 1 :], first))
