"""Denials explain themselves: in each case, doing what the hint says makes the gate pass."""

import os
import re
import sys

import pytest

from harness import passed

SERVER = """
    import http.server, threading, urllib.request
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.handle_request).start()
    print(urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/gate.py").status)
"""
POOL = """
    from concurrent.futures import ProcessPoolExecutor
    with ProcessPoolExecutor(2) as pool:
        print(sum(pool.map(abs, [-1, -2])))
"""
# What users of other sandboxes have reported, and the line that Landlock needs for it, if any.
REPORTED = {
    "process pool": (POOL, 'private = ["shm"]'),
    "own server": (SERVER, 'private = ["loopback"]'),
    "literal /var/tmp": ("import tempfile; tempfile.NamedTemporaryFile(dir='/var/tmp')", 'write = ["/var/tmp"]'),
    "to_thread": ("import asyncio, time; asyncio.run(asyncio.to_thread(time.sleep, 0.3))", None),
    "openpty": ("import os, pty; assert os.waitstatus_to_exitcode(pty.spawn(['test', '-t', '1'])) == 0", None),
    "manager": ("import multiprocessing as m\nwith m.Manager() as manager: manager.list().append(1)", None),
    "copy2": ("import os, shutil; shutil.copy2('gate.py', os.environ['TMPDIR'])", None),
    "stdin": ("import subprocess; assert subprocess.check_output('cat') == b''", None),
    "/dev/stdout": ("open('/dev/stdout', 'w').write('x')", None),
}


@pytest.mark.parametrize("name", REPORTED)
def test_reported_cases(box, runner, name):
    source, grant = REPORTED[name]
    result = box.run(source, runner=runner, timeout_s=60)
    if runner == "landlock" and grant:
        assert result.status == "failed"
        assert grant in result.hints[0] and "bwrap" in result.hints[0]
        box.policy(grant)
        result = box.run(source, runner=runner)
    passed(result)
    assert result.hints == []


def test_the_literal_tmp_is_not_offered_where_it_holds_the_workspace(box):
    source = "import tempfile; tempfile.NamedTemporaryFile(dir='/tmp')"
    passed(box.run(source, runner="bwrap"))
    (hint,) = box.run(source, runner="landlock").hints
    assert hint.endswith("use $TMPDIR, or install bwrap")


DENIALS = {
    "python writes": ("gate.py", "open('out/new', 'w')", 'mode = "scratch"'),
    "shell writes": ("gate.sh", "echo > out/new", 'mode = "scratch"'),
    "mkdir": ("gate.sh", "mkdir build", 'mode = "scratch"'),
    "node writes": ("gate.js", "require('fs').writeFileSync('new', '')", 'mode = "scratch"'),
    "many writes": ("gate.sh", "touch a b c", 'mode = "scratch"'),
    "sed -i": ("gate.sh", "sed -i s/a/b/ out/old", 'mode = "scratch"'),
    "no path named": (
        "gate.py",
        "import sqlite3; sqlite3.connect('db').execute('create table a(b)')",
        'mode = "scratch"',
    ),
    "namespaces": ("gate.sh", "unshare --user true", 'allow_syscalls = ["clone", "unshare"]'),
    "hidden": ("gate.py", "open('.env')", 'read = [".env"]'),
    "shell reads hidden": ("gate.sh", "cat .env", 'read = [".env"]'),
    "outside": ("gate.py", "open('OUTSIDE/data')", 'read = ["OUTSIDE/data"]'),
    "shell reads outside": ("gate.sh", "cat OUTSIDE/data", 'read = ["OUTSIDE/data"]'),
}


@pytest.mark.parametrize("name", DENIALS)
def test_a_hint_names_the_line_that_allows_it(box, runner, needs, name):
    script, source, remedy = (text.replace("OUTSIDE", str(box.outside)) for text in DENIALS[name])
    needs("node" if script.endswith(".js") else "sh")
    for file in (".env", "out/old", box.outside / "data"):
        box.write(file)
    (hint,) = box.run(source, name=script, runner=runner).hints
    assert remedy in hint
    box.policy(remedy)
    passed(box.run(source, name=script, runner=runner))


def test_a_protected_path_is_named(box):
    box.commit()
    source, how = "echo > a; git add a", {"name": "gate.sh", "mode": "workspace-write", "runner": "bwrap"}
    assert box.run(source, **how).hints == ['.git is protected; write = [".git"] in the policy would allow it']
    box.policy('write = [".git"]')
    passed(box.run(source, **how))


@pytest.mark.parametrize(
    "source",
    [
        "assert 1 == 2",
        "open('absent')",
        "open('/no/such/file')",
        "open('/usr/absent')",
        "import absent",
        "import subprocess; subprocess.run(['absent'])",
        "import os; open(os.environ['HOME'] + '/.absent')",
        "assert False, 'Permission denied for user \"bob\"'",
        "import os; os.system('./gate.py'); exit(1)",
        "exit('E501 Line too long\\n12 | # unshare: not permitted, so open(\"a\"): Read-only file system')",
        "exit('help: create a new namespace package')",
    ],
)
def test_an_ordinary_failure_gets_no_hint(box, runner, source):
    result = box.run(source, runner=runner)
    assert (result.status, result.hints) == ("failed", [])


def test_a_missing_file_in_a_scratch_copy_is_no_denial_unless_it_is_hidden(box, runner):
    box.write(".env")
    how = {"runner": runner, "mode": "scratch"}
    for path in ("{!r}", "os.path.abspath({!r})"):
        assert box.run(f"import os; open({path.format('absent')})", **how).hints == []
        (hint,) = box.run(f"import os; open({path.format('.env')})", **how).hints
        assert 'read = [".env"]' in hint


def test_a_passed_secret_is_not_shown_in_a_hint(box, runner, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2hunter2")
    box.policy('env.pass = ["MY_TOKEN"]')
    (hint,) = box.run("touch $MY_TOKEN", name="gate.sh", runner=runner).hints
    assert "hunter2" not in hint


def test_hints_change_no_verdict_and_do_not_tell_what_the_host_has(box, runner):
    box.write(box.outside / "there")
    say = "import sys; print(f\"No such file or directory: '{sys.argv[1]}'\"); sys.exit(int(sys.argv[2]))"
    there, absent = (box.run(say, [f"{box.outside}/{name}", "1"], runner=runner) for name in ("there", "absent"))
    assert there.hints == [hint.replace("absent", "there") for hint in absent.hints]
    assert bool(there.hints) == (runner == "bwrap")  # Landlock never makes a file look absent
    result = box.run(say, [f"{box.outside}/there", "0"], runner=runner)
    assert (result.status, result.hints) == ("passed", [])


def test_trace_finds_what_a_silent_gate_was_denied_and_applies_nothing(box, runner, needs):
    needs("strace")
    box.write(".env")
    box.write(box.outside / "dåta")
    box.policy(f'interpreters.".py" = "{os.path.realpath(sys.executable)}"')  # one with no editable install
    box.write(
        "gate.py",
        f"""
        import subprocess
        failures = 0
        for command in ("cat .env", "cat {box.outside}/dåta", "echo > new", "! cat {box.outside}/absent"):
            failures += subprocess.call(command + " 2>/dev/null", shell=True, stderr=subprocess.DEVNULL)
        raise SystemExit(failures)
        """,
    )
    traced = box.json("run", "--runner", runner, "--trace", "gate.py")
    assert (traced["status"], traced["hints"], traced["sandbox"]["enforcement"]) == ("failed", [], "full")
    assert traced["trace"]["policy"] == ['mode = "scratch"', f'read = ["{box.outside}/dåta", ".env"]']
    assert not (box.workspace / "gaterunner.toml").exists()
    shown = box.cli("run", "--runner", runner, "--trace", "gate.py").stderr
    box.policy("\n".join(re.findall("add to the policy: (.*)", shown)))
    assert box.json("run", "--runner", runner, "gate.py")["status"] == "passed"


@pytest.mark.parametrize("mode", ["read-only", "scratch"])
def test_trace_follows_many_children_and_blames_only_the_sandbox(box, runner, needs, mode):
    needs("strace")
    box.write("sub/secret")
    box.policy('hide = ["sub/secret"]')
    box.write("gate.sh", "cd sub; for n in $(seq 100); do cat absent 2>&- & done; wait; cat secret 2>&-")
    traced = box.json("run", "--runner", runner, "--mode", mode, "--trace", "gate.sh")
    assert traced["trace"] == {"denied": ['sub/secret is hidden by the policy\'s hide = ["sub/secret"]'], "policy": []}


def test_a_traced_gate_still_times_out(box, runner, needs):
    needs("strace")
    box.write("gate.sh", "sleep 60 & sleep 60")
    assert box.json("run", "--runner", runner, "--timeout", "0.3", "--trace", "gate.sh")["code"] == "TOOL_TIMEOUT"


def test_trace_asks_for_one_file_where_that_is_enough_and_not_for_routine_misses(box, runner, needs):
    needs("strace")
    log = box.write(box.outside / "log")
    box.write("gate.sh", f"cat /sys/fs/cgroup/cgroup.procs /sys/fs/cgroup/cpu/tasks >&-; echo >> {log}")
    policy = box.json("run", "--runner", runner, "--trace", "gate.sh")["trace"]["policy"]
    assert policy == [f'write = ["{log}"]']
    box.policy(policy[0])
    assert box.json("run", "--runner", runner, "gate.sh")["status"] == "passed"


# Each leads out of the workspace, to the folder `outside`.
WAYS_OUT = {
    "require": ("sub/gate.js", "require('../../outside')"),
    "import": ("sub/gate.mjs", "import '../../outside/index.js'"),
    "a header": ("gate.sh", "gcc -fsyntax-only sub/a.c"),
    "a Go module": ("gate.sh", "go list -deps ."),
    "a link": ("gate.sh", "ls fixtures/"),
    "two files": ("gate.sh", "cat ../outside/a.h ../outside/index.js"),
}


@pytest.mark.parametrize("name", WAYS_OUT)
def test_whatever_leads_out_of_the_workspace_is_named_with_its_folder(box, runner, needs, name):
    script, source = WAYS_OUT[name]
    needs(source.split()[0] if script.endswith(".sh") else "node")
    for file, text in {"index.js": "", "a.h": "", "go.mod": "module b", "b.go": "package b"}.items():
        box.write(box.outside / file, text)
    box.write("sub/a.c", '#include "../../outside/a.h"')
    box.write("go.mod", "module a\nrequire b v0.0.0\nreplace b => ../outside\n")
    box.write("a.go", 'package a\nimport _ "b"')
    (box.workspace / "fixtures").symlink_to(box.outside)
    (hint,) = box.run(source, name=script, runner=runner).hints
    grant = re.findall(r"read = \[.*?\]", hint)[-1]
    assert grant == f'read = ["{box.outside}"]'
    box.policy(grant)
    passed(box.run(source, name=script, runner=runner))


@pytest.mark.parametrize(
    ("script", "source"),
    [
        ("gate.py", "import os; os.environ['MY_URL']"),
        ("gate.py", "import os\nurl = os.getenv('MY_URL')\nurl.strip()"),
        ("gate.js", "const url = process.env.MY_URL;\nnew URL(url);"),
        ("gate.sh", "set -u; echo $MY_URL"),
        ("gate.sh", 'test -n "$MY_URL"'),
    ],
)
def test_a_dropped_variable_is_named_if_the_operator_has_it(box, needs, monkeypatch, script, source):
    needs("node")
    assert box.run(source, name=script).hints == []
    monkeypatch.setenv("MY_URL", "value:secret")
    (hint,) = box.run(source, name=script).hints
    assert 'env.pass = ["MY_URL"]' in hint and "secret" not in hint
    box.policy('env.pass = ["MY_URL"]')
    passed(box.run(source, name=script))


@pytest.mark.parametrize(
    "said", ["GET /home/profile 404 not found", "route '/var/x' does not exist", "open: not found"]
)
def test_a_route_or_a_function_is_not_taken_for_a_file(box, runner, said):
    assert box.run(f"exit({said!r})", runner=runner).hints == []


def test_advice_on_debugging_is_not_taken_for_a_missing_variable(box, monkeypatch):
    monkeypatch.setenv("RUST_BACKTRACE", "1")
    assert box.run("exit('run with `RUST_BACKTRACE=1` environment variable to display a backtrace')").hints == []


def test_a_write_to_proc_is_not_blamed_on_the_mode(box, runner):
    (hint,) = box.run("echo 100 > /proc/self/oom_score_adj", name="gate.sh", runner=runner).hints
    assert hint.startswith("/proc is read-only")
    assert "oom_score_adj" in str(box.json("run", "--runner", runner, "--trace", "gate.sh")["trace"]["denied"])
