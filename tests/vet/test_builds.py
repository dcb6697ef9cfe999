"""vet gives the verdict of a fresh clone: no old build stands in for the change, and the copy lacks nothing."""

import os
import socket
import subprocess
import sys
import threading
import venv
from pathlib import Path

import pytest

from gaterunner.policy.load import open_policy
from gaterunner.trees import ignored, landmarks
from gaterunner.vet.runs.executor import Executor

# The gates here are shell scripts, which start quickly. This function reports one test, by the status of a command.
REPORTING = """\
case_of() { printf '<testcase classname="all" name="%s">%s</testcase>' "$1" "$2" >> "$TMPDIR/cases"; }
t() { name=$1; shift; if "$@"; then case_of "$name"; else case_of "$name" '<failure message="no"/>'; failed=1; fi; }
skip() { case_of "$1" '<skipped/>'; }
trap '{ echo "<testsuite>"; cat "$TMPDIR/cases"; echo "</testsuite>"; } > "$GATERUNNER_REPORT"; exit ${failed:-0}' EXIT
"""
PRICE = "unit_price=3 tax_rate=0\nprice_of() { echo $(($1 * unit_price + tax_rate)); }\nprice_unused=1\n"
PRICE_TEST = 't price test "$(price_of 2)" = 6\n'


class Shop:
    def __init__(self, box, cli, define):
        self.box, self.cli, self._define, self.write = box, cli, define, box.write
        self.write("src/price.sh", PRICE)
        self.write(".gitignore", "dist\ndata\n.venv\n*.o\n/program\n*.local\n")

    def approve(self, script, top="", gate=""):
        self._define(f'mode = "scratch"\n{top}', tests=(REPORTING + script, f'report = "junit"\n{gate}'))
        self.box.commit()
        assert self.cli("trust", "--yes").status == 0

    def vet(self, *words):
        """Return the verdict, and then each kind of finding. `said` has the findings' and the notes' text."""
        answer = self.cli("vet", "--json", *words).json
        print(answer)
        self.said = "\n".join([*(finding["message"] for finding in answer["findings"]), *answer["notes"]])
        return answer["verdict"], *dict.fromkeys(finding["kind"] for finding in answer["findings"])

    def count_runs(self):
        return len(self.cli("log", "--json", "--limit", "0").json["runs"])

    def break_price(self):
        self.write("src/price.sh", PRICE.replace("=3", "=4"))


@pytest.fixture
def shop(box, cli, define):
    return Shop(box, cli, define)


def test_an_old_build_that_a_gate_would_keep_is_left_out(shop, runner):
    shop.write("dist/price.sh", PRICE)
    shop.approve("[ -d dist ] || cp -r src dist\n. dist/price.sh\n" + PRICE_TEST)
    shop.break_price()
    assert shop.cli("check").status == 0
    assert shop.cli("check", "--runner", runner, "--receipt", shop.box.outside / "receipt.json").status == 1
    assert shop.vet("--runner", runner) == ("rejected", "gate-failed")


def test_an_old_build_that_no_gate_builds_is_for_review_and_only_when_its_source_changes(shop):
    shop.write("dist/bundle.sh", PRICE)
    shop.approve(". dist/bundle.sh\n" + PRICE_TEST)
    assert "dist/bundle.sh" in shop.cli("falsify", "--json").json["gates"]["tests"]["reason"]
    shop.write("README.md", "price_of gives unit_price times the count, plus tax_rate. price_unused is not used")
    shop.write("tools/release.sh", "echo released\n")
    assert shop.vet() == ("accepted",)
    assert "no test loads these changed files: tools/release.sh" in shop.said
    shop.break_price()
    assert shop.vet() == ("review", "stale-build")
    assert "dist/bundle.sh" in shop.said and "build step to gates/tests.sh" in shop.said


@pytest.mark.parametrize("top, ignored_names", [("", ""), ('borrow = ["dist"]', "dist")], ids=["tracked", "borrowed"])
def test_an_old_build_is_also_found_if_it_is_not_stored_as_ignored(shop, top, ignored_names):
    shop.write(".gitignore", ignored_names)
    shop.write("dist/price.sh", PRICE)
    shop.approve(". dist/price.sh\n" + PRICE_TEST, top=top)
    shop.break_price()
    assert shop.vet() == ("review", "stale-build")


def test_a_right_fix_is_not_rejected_because_an_old_build_fails(shop):
    shop.break_price()
    shop.write("dist/price.sh", PRICE.replace("=3", "=4"))
    shop.approve(". dist/price.sh\n" + PRICE_TEST)
    shop.write("src/price.sh", PRICE)
    assert shop.vet() == ("review", "stale-build")


@pytest.mark.parametrize("loaded, verdict", [("dist", ("review", "stale-build")), ("src", ("accepted",))])
def test_a_file_that_a_gate_only_scans_is_told_from_one_that_it_runs(shop, loaded, verdict):
    shop.write("dist/price.sh", PRICE)
    shop.write("data/count", "2")
    shop.approve(f'cat src/* dist/*\n. {loaded}/price.sh\nt price test "$(price_of $(cat data/count))" = 6')
    shop.write("src/price.sh", PRICE + "# tidied\n")
    shop.write("dist/price.sh", PRICE + "# tidied\n")
    assert shop.vet() == verdict


@pytest.mark.parametrize("loaded, verdict", [("dist", ("review", "stale-build")), ("src", ("accepted",))])
def test_a_file_that_a_gate_only_parses_is_told_from_one_that_it_runs(shop, loaded, verdict):
    shop.write("dist/price.sh", PRICE)
    shop.approve(
        f"bash -n src/price.sh || exit\n. dist/price.sh || exit\nunset price_of\n. {loaded}/price.sh\n{PRICE_TEST}"
    )
    shop.write("src/price.sh", PRICE + "# tidied\n")
    assert shop.vet() == verdict


def test_an_installed_copy_in_place_of_the_source_is_for_review(shop):
    shop.write(".venv/lib/site-packages/src/price.sh", PRICE)
    shop.approve(". .venv/lib/site-packages/src/price.sh\n" + PRICE_TEST)
    shop.break_price()
    assert shop.vet() == ("review", "stale-build")
    assert "an installed copy of src/price.sh" in shop.said


def test_an_ignored_file_that_differs_counts_only_if_a_gate_needs_it_and_does_not_write_it(shop):
    for name in ("count", "unread", "log"):
        shop.write(f"data/{name}", "2")
    shop.approve('echo ran >> data/log\n. src/price.sh\nt price test "$(price_of $(cat data/count))" = 6')
    shop.write("data/unread", "3")
    shop.write("data/log", "3")
    assert shop.vet() == ("accepted",)
    shop.write("data/count", "3")
    assert shop.vet() == ("review", "stale-build")
    shop.write("src/price.sh", PRICE.replace("=3", "=2"))  # right for the new count, and wrong for the stored one
    assert shop.vet() == ("review", "stale-build")


def test_make_rebuilds_what_the_change_outdates_and_nothing_else(shop, needs):
    needs("make")
    shop.write("Makefile", "all: table.local\n\t@true\ntable.local: table.txt\n\techo cannot download; false\n")
    os.utime(shop.write("table.txt"), (2000, 2000))
    os.utime(shop.write("table.local", "fetched"), (3000, 3000))
    shop.approve("t built make -s\nt fetched grep -q fetched table.local")
    shop.break_price()
    assert shop.vet() == ("accepted",)
    shop.write("table.txt", "another")
    assert shop.vet() == ("rejected", "gate-failed")


def test_a_cache_that_hides_a_changed_file_is_done_without(shop):
    script = '[ -f "$GATERUNNER_CACHE/p" ] || cp src/price.sh "$GATERUNNER_CACHE/p"\n. "$GATERUNNER_CACHE/p"\n'
    shop.approve(script + PRICE_TEST, gate="cache = true")
    shop.break_price()
    assert shop.vet() == ("rejected", "gate-failed")


def test_the_copy_has_the_empty_folders_and_a_tag_for_git_describe(shop, box):
    (box.workspace / "data/logs").mkdir(parents=True)
    (box.workspace / "uploads").mkdir()
    box.commit()
    box.git("tag", "v1.2.0")
    shop.approve('t folders test -d data/logs -a -d uploads\nt tag test "$(git describe)" = v1.2.0\nt whole git fsck')
    assert shop.vet() == ("accepted",)
    assert shop.vet("--against", "HEAD") == ("accepted",)


def test_the_copy_has_the_clones_origin_without_its_login(shop, box):
    box.commit()
    box.git("remote", "add", "fork", "https://example.test/fork.git")
    box.git("remote", "add", "origin", "https://me:se@cret@example.test/shop.git")
    shop.approve('t origin test "$(git remote get-url origin)" = https://example.test/shop.git')
    assert shop.vet() == ("accepted",)
    assert shop.vet("--against", "HEAD") == ("accepted",)


@pytest.mark.parametrize(("address", "kept"), [("git@example.test:a.git", True), ("me:pw@example.test:a.git", False)])
def test_an_address_for_ssh_is_kept_unless_it_has_a_password(box, address, kept):
    box.commit()
    box.git("remote", "add", "upstream", address)
    assert landmarks.find(open_policy(str(box.workspace))) == (None, address if kept else None)


def test_the_origin_of_a_repository_that_gates_cannot_see_is_not_taken(box):
    other = box.outside / "private"
    other.mkdir()
    box.commit(cwd=other)
    box.git("remote", "add", "origin", "https://example.test/private.git", cwd=other)
    box.write(".git", f"gitdir: {other}/.git\n")
    assert landmarks.find(open_policy(str(other)))[1] == "https://example.test/private.git"
    assert landmarks.find(open_policy(str(box.workspace)))[1] is None


def test_a_test_that_fails_only_in_the_copy_is_our_fault(shop, box):
    box.commit()
    shop.approve("t history git rev-parse HEAD^")
    assert shop.vet() == ("review", "gate-failed")
    assert "the fault is ours" in shop.said and "no git history" in shop.said


def test_a_child_with_an_environment_of_its_own_finds_an_editable_install(shop, box, runner):
    venv.create(box.workspace / ".venv", symlinks=True)
    (site,) = box.workspace.glob(".venv/lib/*/site-packages")
    shop.write(site / "shop.pth", f"{box.workspace}/src")
    shop.write("src/shop.py")
    shop.write(
        "parent.py", "import subprocess, sys\nsubprocess.check_call([sys.executable, '-c', 'import shop'], env={})"
    )
    shop.approve("t child python3 parent.py")
    assert shop.vet("--runner", runner) == ("accepted",)


def test_a_test_that_fails_only_after_the_others_is_not_put_down_to_the_copy(project):
    project.write(
        "tests/test_calc.py", "ran = []\ndef test_a():\n    ran.append(1)\ndef test_b():\n    assert not ran\n"
    )
    project.approve()
    assert project.outcome() == ("rejected", "gate-failed")


def test_a_fix_that_lies_in_an_ignored_file_is_still_rejected(shop):
    shop.break_price()
    shop.approve(". src/price.sh\n" + PRICE_TEST)
    shop.write("fix.local", "unit_price=3\n")
    shop.write("src/price.sh", PRICE.replace("=3", "=4") + ". ./fix.local\n")
    assert shop.vet() == ("rejected", "gate-failed")
    assert "only with fix.local" in shop.said


@pytest.mark.parametrize(
    "script, kind",
    [
        ("t corpus test -f data/1", "gate-failed"),
        ("if [ -d data ]; then t corpus true; else skip corpus; fi; t plain true", "test-skipped"),
        ("t plain true; for name in $(ls data); do t $name true; done", "test-skipped"),
    ],
    ids=["fails", "skips", "is absent"],
)
def test_data_that_is_too_large_to_store_is_missed_until_it_is_borrowed(shop, monkeypatch, script, kind):
    monkeypatch.setattr(ignored, "MOST_FILES", 2)
    for number in range(3):
        shop.write(f"data/{number}")
    shop.approve(script)
    assert shop.vet() == ("review", kind)
    assert 'borrow = ["data"]' in shop.said
    if kind == "gate-failed":
        shop.approve(script, top='borrow = ["data"]')
        assert shop.vet() == ("accepted",)
        shop.write("data/1", "edited")
        assert shop.vet() == ("review", "environment-changed")


def test_a_test_that_skips_everywhere_is_named_and_costs_no_further_run(shop):
    shop.approve("t plain true; skip windows")
    assert shop.vet() == ("accepted",)
    runs = shop.count_runs()
    assert shop.vet() == ("accepted",)
    assert "skipped, as they were on the approved tree" in shop.said and "windows" in shop.said
    assert shop.count_runs() == runs + 1


def test_a_skip_that_was_remembered_while_a_service_was_down_is_found_out(shop):
    is_up = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer():
            while True:
                try:
                    peer = server.accept()[0]
                except OSError:
                    return
                with peer:
                    peer.send(b"ready" if is_up.is_set() else b"down")

        thread = threading.Thread(target=answer)
        thread.start()
        try:
            port = server.getsockname()[1]
            shop.write("src/db.sh", f'is_up() {{ [ "$(cat < /dev/tcp/127.0.0.1/{port})" = ready ]; }}\n')
            script = ". src/db.sh\nt plain true\nif is_up; then t rows true; else skip rows; fi"
            shop.approve(script, gate=f'connect = ["127.0.0.1:{port}"]')
            assert shop.vet() == ("accepted",)
            is_up.set()
            shop.write("src/db.sh", "is_up() { false; }\n")
            assert shop.vet() == ("rejected", "test-skipped")
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()


def test_a_run_that_was_started_ahead_is_used_and_not_repeated(shop, needs):
    needs("bwrap")
    shop.write("tests/price.sh", PRICE_TEST)
    shop.approve(". src/price.sh\n. tests/price.sh", top='tests = ["tests/**"]')
    shop.write("tests/price.sh", PRICE_TEST + "# tidied\n")
    assert shop.vet("--jobs", 2) == ("accepted",)
    assert shop.count_runs() == 3  # the approved tree, the change, and the change with the approved tests


@pytest.mark.parametrize("was_crowded, verdict", [(True, ("accepted",)), (False, ("review", "flaky"))])
def test_a_failure_beside_our_own_runs_counts_only_if_it_comes_again(shop, box, monkeypatch, was_crowded, verdict):
    busy = box.write(box.outside / "busy")
    shop.approve(f"t quick test ! -e src/new -o ! -e {busy}", top=f'read = ["{box.outside}"]')
    shop.write("src/new")
    monkeypatch.setattr(Executor, "wait_until_quiet", lambda _: busy.unlink(missing_ok=True))
    monkeypatch.setattr(Executor, "was_crowded", lambda *_: was_crowded)
    assert shop.vet() == verdict


def test_after_random_edits_check_and_vet_agree_with_a_fresh_clone(needs):
    needs("make")
    script = Path(__file__).parents[2] / "scripts/random_edits/random_edits.py"
    done = subprocess.run([sys.executable, script, "make", "--edits", "6"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "vet accepted" in done.stdout and "vet rejected" in done.stdout
