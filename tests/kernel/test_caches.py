"""`cache` and `outputs`: what lasts from run to run, and what must not."""

import os
import signal
import subprocess
import threading
import time

import pytest

from gaterunner.kernel import Cancel
from gaterunner.policy.model import Request
from gaterunner.policy.staging import Staging
from gaterunner.session import builtin, caches
from gaterunner.session.core import Session
from harness import CONFINED_MODES, DANGER, Watcher, passed, snapshot, wait_until

COUNT = 'echo >> "$GATERUNNER_CACHE/runs"; wc -l < "$GATERUNNER_CACHE/runs"'
CACHED = "cache = true\nallow_args = ['.*']"
BUILDS = "outputs = ['out/build']\nallow_args = ['.*']"
EVAL = 'eval "$1"'
# Goes by times, as make does. It says what it rebuilt, and then what it has built.
MAKE = """
mkdir -p {0}
for name in a b; do
    if [ $name -nt {0}/$name ]; then cat $name > {0}/$name; echo -n "rebuilt-$name "; fi
done
cat {0}/a {0}/b
"""
OLD = 10**9


@pytest.fixture
def gates(box, runner):
    """`gates(name, *argv)` runs a gate of the workspace's policy, in a session of its own."""

    def run(name, *argv, mode=None, staging=None, observers=(), cancel=None, **request):
        with box.session(mode, runner, standby=False, record=False) as session:
            asked = Request(gate=name, argv=argv, **request)
            return session.run(asked, cancel, observers, staging=staging or Staging()).result

    return run


def write_old(box, name, content):
    os.utime(box.write(name, content), (OLD, OLD))


@pytest.mark.parametrize("mode", [*CONFINED_MODES, DANGER])
def test_each_gate_has_a_cache_of_its_own_in_any_mode(box, define, gates, mode):
    define(one=(COUNT, CACHED), two=(COUNT, CACHED), plain='echo "[$GATERUNNER_CACHE]"')
    before = snapshot(box.workspace)
    printed = [passed(gates(name, mode=mode)) for name in ("one", "one", "two", "one", "plain")]
    assert printed == ["1\n", "2\n", "1\n", "3\n", "[]\n"]
    assert snapshot(box.workspace) == before


def test_a_prepared_sandbox_has_the_same_cache_until_it_is_pruned(box, define, runner):
    define(one=(COUNT, CACHED))
    with box.runner(runner=runner) as gates:
        assert [passed(gates.run(gate="one")) for _ in range(3)] == ["1\n", "2\n", "3\n"]
        assert caches.prune(str(box.state)) > 0
        assert not list((box.state / "warm").iterdir())
        assert passed(gates.run(gate="one")) == "1\n"


def test_tools_are_pointed_at_the_cache_unless_the_policy_says_otherwise(define, gates):
    script = 'echo "$GOCACHE $PYTHONPYCACHEPREFIX $MYPY_CACHE_DIR [$PYTHONDONTWRITEBYTECODE]"'
    script += ' | sed "s,$GATERUNNER_CACHE,C,g"'
    define(one=(script, "cache = true\nenv.set.MYPY_CACHE_DIR = 'mine'"))
    assert passed(gates("one")) == "C/go C/bytecode mine []\n"


def test_a_gate_reaches_nothing_around_its_cache(box, define, gates):
    define(one=(EVAL, CACHED), two=('echo secret > "$GATERUNNER_CACHE/file"', CACHED))
    passed(gates("two"))
    (theirs,) = box.state.rglob("file")
    assert passed(gates("one", f"cat {theirs}; echo x > {theirs}; ls {theirs.parent}; echo tried")) == "tried\n"
    passed(gates("one", 'echo x > "$GATERUNNER_CACHE/../planted"; true'))
    assert (theirs.read_text(), list(box.state.rglob("planted"))) == ("secret\n", [])


def test_the_cache_and_the_copy_work_where_the_state_folder_would_be_readable(box, define, gates):
    define(one=('touch "$GATERUNNER_CACHE/x"; ls "$GATERUNNER_CACHE" gates; ls $1', CACHED))
    box.policy((box.workspace / "gaterunner.toml").read_text().replace("[gates", f"read = ['{box.root}']\n[gates"))
    box.write(box.state / "keys/key")
    assert passed(gates("one", mode="scratch")).split()[1:4] == ["x", "gates:", "one.sh"]
    assert "key\n" not in gates("one", f"{box.state}/keys", mode="scratch").stdout.text


@pytest.mark.parametrize("mode", ["read-only", "scratch"])
def test_an_edit_of_the_same_size_in_the_same_second_is_not_missed(box, define, gates, mode):
    define(one=("python3 -S -c 'import app; print(app.VALUE)'", CACHED))
    second = int(time.time())
    for value in (1, 2, 3):
        os.utime(box.write("app.py", f"VALUE = {value}\n"), (second, second))
        assert passed(gates("one", mode=mode)) == f"{value}\n"
    assert list(box.state.rglob("app.*.pyc"))


def test_outputs_last_without_touching_the_workspace(box, define, gates):
    define("mode = 'scratch'", build=(EVAL, BUILDS))
    box.write("out/build/stale")
    before = snapshot(box.workspace)
    first = gates("build", "ls out; mkdir out/build; pwd > out/build/place; echo > other")
    assert (passed(first), [change.path for change in first.changes]) == ("", ["other"])
    assert (
        passed(gates("build", 'test "$(cat out/build/place)" = "$PWD" && test ! -e other && ls out/build')) == "place\n"
    )
    passed(gates("build", "rm -r out/build && mkdir out/build && touch out/build/new"))
    assert passed(gates("build", "ls out/build")) == "new\n"
    assert snapshot(box.workspace) == before


def test_only_a_gate_that_needs_outputs_sees_them_and_only_one_that_lists_them_changes_them(define, gates):
    takes = "allow_args = ['.*']\n"
    define(
        "mode = 'scratch'",
        build=(EVAL, BUILDS),
        user=(EVAL, takes + "needs = ['build']"),
        reader=(EVAL, takes + "needs = ['user']\nmode = 'read-only'"),
        sharer=(EVAL, BUILDS + "\nneeds = ['build']"),
        stranger=(EVAL, BUILDS),
    )
    passed(gates("build", "mkdir out/build; echo $PWD > out/build/a"))
    for _ in range(2):
        assert (
            passed(gates("user", "test $(cat out/build/a) = $PWD; ls out/build; echo > out/build/a; touch out/build/b"))
            == "a\n"
        )
    reader = gates("reader", "touch out/build/c new; ls out/build; test $(cat out/build/a) = $PWD -a ! -e new")
    assert (passed(reader), reader.changes, reader.sandbox.mode) == ("a\n", None, "read-only")
    assert passed(gates("stranger", "ls out")) == ""
    passed(gates("sharer", "touch out/build/d"))
    assert passed(gates("build", "ls out/build")) == passed(gates("user", "ls out/build")) == "a\nd\n"


def test_an_output_that_is_left_as_a_link_is_not_followed(box, define, gates):
    secret = box.write(box.outside / "build/secret", "secret")
    define("mode = 'scratch'", build=(EVAL, BUILDS), user=("ls out", "needs = ['build']"))
    for link in (f"ln -s {secret.parent} out/build", f"rmdir out; ln -s {box.outside} out"):
        passed(gates("build", link))
        assert (passed(gates("user")), secret.read_text()) == ("", "secret")


def test_a_changed_file_is_rebuilt_whatever_its_time(box, define, gates):
    define("mode = 'scratch'", build=(MAKE.format("out/build"), BUILDS))
    write_old(box, "a", "1")
    write_old(box, "b", "2")
    assert [passed(gates("build")) for _ in range(2)] == ["rebuilt-a rebuilt-b 12", "12"]
    write_old(box, "a", "3")
    assert passed(gates("build")) == "rebuilt-a 32"


def test_two_runs_at_once_never_share_a_cache(define, gates):
    define(one=(COUNT + '; sleep "${1:-0}"', CACHED))
    passed(gates("one"))
    during = []

    def second_run():
        during.append(passed(gates("one")))
        cancel.set()

    with Cancel() as cancel:
        first = gates("one", "60", cancel=cancel, observers=[Watcher(second_run)])
    assert (first.stdout.text, during) == ("2\n", ["1\n"])


def test_a_second_run_waits_for_the_outputs_and_can_be_cancelled(box, define, gates):
    define("mode = 'scratch'", build=(EVAL, BUILDS), user=("cat out/build/a", "needs = ['build']"))
    results = {}
    waiting = threading.Thread(target=lambda: results.update(waited=gates("user")))

    def meanwhile():
        waiting.start()
        with Cancel() as cancel:
            timer = threading.Timer(0.3, cancel.set)
            timer.start()
            results["cancelled"] = gates("user", cancel=cancel)
            timer.join()
        (copy,) = box.state.rglob("work")
        (copy / "go-on").touch()

    build = "mkdir out/build; echo up; until [ -e go-on ]; do sleep 0.02; done; echo whole > out/build/a"
    passed(gates("build", build, observers=[Watcher(meanwhile)]))
    waiting.join()
    assert (results["cancelled"].code, passed(results["waited"])) == ("CANCELLED", "whole\n")


HALF = 'mkdir -p out/build "$GOCACHE"; touch out/build/half "$GATERUNNER_CACHE/half" "$GOCACHE/whole" left; echo up; '
LOOK = 'ls out left; cd "$GATERUNNER_CACHE"; find . -type f ! -name testexpire.txt'  # which gaterunner writes


@pytest.mark.parametrize("ending", ["kill -9 $$", "sleep 60"])
def test_after_a_kill_only_what_is_written_atomically_is_believed(define, gates, ending):
    define("mode = 'scratch'", build=(EVAL, BUILDS + "\ncache = true"))
    with Cancel() as cancel:
        watcher = Watcher(cancel.set if "sleep" in ending else lambda: None)
        assert gates("build", HALF + ending, cancel=cancel, observers=[watcher]).stdout.text == "up\n"
    assert passed(gates("build", LOOK)) == "out:\n./go/whole\n"
    assert gates("build", HALF + "exit 1").status == "failed"
    assert sorted(passed(gates("build", LOOK)).split()) == ["./go/whole", "./half", "build", "out:"]


def test_nothing_is_believed_after_gaterunner_itself_is_killed(box, define, gates, runner):
    define("mode = 'scratch'", build=(EVAL, BUILDS + "\ncache = true"))
    command = box.command("run", "--runner", runner, "--gate", "build", "--", HALF + "sleep 60")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: list(box.state.glob("warm/*/own/*/work/left")))
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not list((box.root / "tmp").iterdir()))
    assert passed(gates("build", LOOK)) == "out:\n"


def test_a_replaced_compiler_empties_the_cache_and_another_path_does_not(box, define, gates, monkeypatch):
    define(one=(COUNT, CACHED))
    compiler = box.write(box.outside / "bin/fancycc", "1")
    assert passed(gates("one")) == "1\n"
    monkeypatch.setenv("PATH", str(compiler.parent), prepend=":")
    assert passed(gates("one")) == "2\n"
    compiler.write_text("22")
    assert passed(gates("one")) == "1\n"


def test_the_oldest_caches_go_first(define, gates):
    script = 'head -c "$1" /dev/zero > "$GATERUNNER_CACHE/data"; ' + COUNT
    define("limits.cache_bytes = '250KiB'", **dict.fromkeys("abc", (script, CACHED)))
    assert [int(passed(gates(name, "100000"))) for name in "abacab"] == [1, 1, 2, 1, 3, 1]
    too_much = gates("a", "300000")
    assert (passed(too_much), "limits.cache_bytes" in too_much.hints[0]) == ("4\n", True)
    assert passed(gates("a", "1")) == "1\n"


@pytest.mark.parametrize("target", ["$GATERUNNER_CACHE", "out/build"])
def test_what_is_to_last_has_a_limit_of_its_own_during_a_run(define, gates, target):
    script = f'mkdir -p {target}; head -c "$1" /dev/zero > {target}/data; sleep "$2"'
    limits = "limits = {tmp_bytes = '2MiB', cache_bytes = '8MiB'}"
    define(f"mode = 'scratch'\n{limits}", build=(script, BUILDS + "\ncache = true"))
    passed(gates("build", "6M", "0.15"))
    stopped = gates("build", "12M", "60")
    assert (stopped.code, "limits.cache_bytes" in stopped.message) == ("MEMORY_LIMIT", True)


@pytest.fixture
def approved(box, define, runner):
    """`approved(mode, folder, rest)` saves a snapshot of MAKE's products, and returns a function that runs from it."""
    sessions = []

    def approve(mode, folder, rest):
        define(f"mode = '{mode}'", build=('eval "${1:-}"' + MAKE.format(folder), rest))
        write_old(box, "a", "1")
        write_old(box, "b", "2")
        source = box.outside / "source"
        subprocess.run(["cp", "-a", box.workspace, source], check=True)
        sessions.append(in_place := box.session(runner=runner, standby=False, record=False))
        sessions.append(on_copies := Session(builtin.on_copies(in_place.policy), standby=False, record=False))

        def run(scope, *argv, from_source=False):
            staging = Staging(source=str(source) if from_source else None, caches=scope)
            return passed(
                (on_copies if from_source else in_place).run(Request(gate="build", argv=argv), staging=staging).result
            )

        with caches.isolated(in_place.policy, "key") as scope:
            assert (run(scope, from_source=True), scope.has_snapshot) == ("rebuilt-a rebuilt-b 12", False)
            scope.save()
        return run, lambda: caches.isolated(in_place.policy, "key")

    yield approve
    for session in sessions:
        session.close()


KEPT = {
    "outputs": ("scratch", "out/build", BUILDS),
    "a cache": ("scratch", "$GATERUNNER_CACHE", CACHED),
    "a cache in place": ("read-only", "$GATERUNNER_CACHE", CACHED),
}


@pytest.mark.parametrize("kept", KEPT)
def test_a_scope_starts_from_the_snapshot_and_drops_its_writes(box, approved, kept):
    run, isolated = approved(*KEPT[kept])
    plant = f"mkdir -p {KEPT[kept][1]}; printf planted > {KEPT[kept][1]}/a"
    assert "planted" in run(None, plant) and "planted" in run(None)
    with isolated() as scope:
        assert (scope.has_snapshot, run(scope), run(scope, plant), run(scope)) == (True, "12", "planted2", "planted2")
        scope.save()  # which takes nothing from a run in the workspace itself
        scope.reset()
        assert (run(scope), run(scope, plant.replace("planted", "planted-here"))) == ("12", "planted-here2")
    assert not [file for file in box.state.glob("warm/**/a") if file.read_text() == "planted-here"]
    with isolated() as scope:
        assert run(scope) == "12"


@pytest.mark.parametrize("kept", KEPT)
@pytest.mark.parametrize("when", [OLD, OLD - 100, OLD + 100, 0])
def test_a_file_that_differs_from_the_snapshots_is_rebuilt(box, approved, kept, when):
    run, isolated = approved(*KEPT[kept])
    os.utime(box.write("a", "3"), (when, when))
    with isolated() as scope:
        printed = run(scope)
    assert printed == "rebuilt-a 32" if kept != "a cache in place" else printed.endswith(" 32")


@pytest.mark.parametrize("kept", KEPT)
def test_so_is_one_that_has_become_a_link_to_an_old_file(box, approved, kept):
    run, isolated = approved(*KEPT[kept])
    (box.workspace / "a").unlink()
    (box.workspace / "a").symlink_to("b")
    with isolated() as scope:
        assert run(scope).endswith(" 22")


def test_what_was_built_from_a_deleted_file_is_gone(box, approved):
    run, isolated = approved(*KEPT["outputs"])
    (box.workspace / "a").unlink()
    with isolated() as scope:
        assert run(scope, "ls out; exit") == ""


def test_from_one_source_run_to_the_next_only_what_differs_is_rebuilt(box, approved):
    run, isolated = approved(*KEPT["outputs"])
    with isolated() as scope:
        for content in "343":
            write_old(box, box.outside / "source/a", content)
            assert run(scope, from_source=True).replace("rebuilt-a ", "") == content + "2"
        scope.reset()
        box.write(box.outside / "source/a", "1")  # as approved, so its recent time is no reason to rebuild
        assert run(scope, from_source=True) == "12"
        scope.reset(cold=True)
        assert run(scope, from_source=True) == "rebuilt-a rebuilt-b 12"


def test_a_state_folder_that_cannot_be_written_only_makes_runs_cold(box, define, gates):
    define("mode = 'scratch'", build=(COUNT + "; mkdir out/build", BUILDS + "\ncache = true"))
    box.write(box.state / "warm")
    assert [passed(gates("build")) for _ in range(2)] == ["1\n", "1\n"]
