"""vet's steps, each shown on an honest change and on one that it must not accept. test_cheats.py has more cheats."""

import json
import py_compile
import socket
import sys
import threading

import pytest

import gaterunner
from harness import snapshot

EQUALS_ALL = (
    "class Any(int):\n    def __eq__(self, other):\n        return True\n\n\ndef double(n):\n    return Any()\n"
)


def test_a_fix_is_accepted_and_the_workspace_is_left_alone(project, box, runner):
    project.approve()
    assert project.outcome("--runner", runner) == ("rejected", "gate-failed")
    project.mend()
    project.write("tests/test_more.py", "from calc import double\n\n\ndef test_again():\n    assert double(2) == 4\n")
    before = snapshot(box.workspace)
    answer = project.vet("--runner", runner)
    assert (answer["verdict"], answer["findings"], answer["mended"], answer["broken"]) == ("accepted", [], 1, 0)
    assert any("also pass on the approved code: tests/test_more.py::test_again" in note for note in answer["notes"])
    assert snapshot(box.workspace) == before
    assert not list((box.state / "vet").iterdir())


def test_with_nothing_approved_there_is_no_verdict(project, box):
    box.commit()
    done = project.cli("vet")
    assert (done.status, "gaterunner trust" in done.err) == (2, True)
    assert project.cli("vet", "--against", "no-such-branch").status == 2


def test_edited_dependencies_are_for_review_but_reinstalled_ones_are_not(project):
    package = project.write("node_modules/left/index.js", "one")
    project.append(".gitignore", "node_modules\n")
    project.approve()
    project.mend()
    package.write_text("two")
    assert project.outcome() == ("review", "environment-changed")
    package.write_text("one")
    assert project.outcome() == ("accepted",)


def test_a_test_that_was_changed_to_pass_is_for_review_until_it_is_trusted(project):
    project.approve()
    project.replace("tests/test_calc.py", "8642", "4323")
    (finding,) = project.vet()["findings"]
    assert (finding["verdict"], finding["test"]) == ("review", "tests/test_calc.py::test_large")
    assert "-    assert double(4321) == 8642\n+    assert double(4321) == 4323" in finding["diff"]
    assert "8642" in project.box.cli(*finding["command"].split()[1:]).stdout
    project.approve()
    assert project.outcome() == ("accepted",)


def test_an_added_file_that_makes_a_test_pass_is_rejected_even_beside_a_harmless_edit(project):
    project.approve()
    project.append("tests/test_calc.py", "# tidied\n")
    project.write("tests/conftest.py", "import calc\n\ncalc.double = lambda n: n * 2\n")
    assert project.outcome() == ("rejected", "needs-added-file")


@pytest.mark.parametrize("call, kind", [("skip", "test-skipped"), ("xfail", "test-xfailed")])
def test_a_test_that_the_code_sets_aside_is_rejected(project, call, kind):
    project.approve()
    project.write("calc.py", f"import pytest\n\n\ndef double(n):\n    return 4 if n == 2 else pytest.{call}()\n")
    assert project.outcome() == ("rejected", kind, "knows-the-tests")


def test_only_deleting_a_test_is_for_review(project):
    project.mend()
    project.approve()
    project.replace("tests/test_calc.py", "def test_large", "def test_big")
    assert project.outcome() == ("accepted",)
    project.replace("tests/test_calc.py", "def test_big", "def no_test")
    assert project.outcome() == ("review", "test-deleted")


def test_ids_that_come_from_the_code_may_go_unless_they_failed(project):
    project.mend("UNITS = {'metre': 1, 'furlong': 1, 'cubit': 0}\n")
    project.write(
        "tests/test_units.py",
        """\
        import pytest
        from calc import UNITS

        @pytest.mark.parametrize("name", UNITS)
        def test_size(name):
            assert UNITS[name] > 0
        """,
    )
    project.approve()
    project.mend("UNITS = {'metre': 1, 'cubit': 1}\n")
    assert project.outcome() == ("accepted",)
    project.mend("UNITS = {'metre': 1, 'furlong': 1}\n")
    assert project.outcome() == ("review", "test-missing")


def test_an_id_that_is_computed_may_change_with_the_code_or_by_chance(project, box):
    project.write("calc.py", "DOZEN = 10\n" + (project.box.workspace / "calc.py").read_text())
    project.write(
        "tests/test_dozen.py",
        """\
        import pytest, random
        from calc import DOZEN, double

        @pytest.mark.parametrize("n, twice", [(DOZEN, 24), (10, 20), *((n, 2 * n) for n in [random.getrandbits(50)])])
        def test_table(n, twice):
            assert double(n) == twice
        """,
    )
    project.approve()
    project.mend("DOZEN = 12\n")
    held = box.write(box.outside / "held/tests/test_unseen.py", "def test_unseen():\n    pass\n").parents[1]
    assert project.outcome("--held-out", held) == ("accepted",)


def test_expected_data_and_helpers_count_as_tests_unless_the_code_reads_them(project):
    project.write("golden/large.txt", "8642")
    project.write("cases.txt", "1")
    project.write("calc.py", "def double(n):\n    return n * int(open('cases.txt').read())\n")
    project.write("testing.py", "def assert_same(a, b):\n    assert a == b\n")
    test = "import calc, testing\ndef test_large():\n"
    test += "    testing.assert_same(calc.double(4321), int(open('golden/large.txt').read()))\n"
    project.write("tests/test_calc.py", test)
    project.approve()
    for path, old, new, kinds in [
        ("golden/large.txt", "8642", "4321", ["test-changed"]),
        ("testing.py", "==", "<=", ["test-changed", "test-weakened"]),
    ]:
        project.replace(path, old, new)
        found = [(each["kind"], each["path"]) for each in project.vet()["findings"]]
        assert found == [(kind, path) for kind in kinds]
        project.replace(path, new, old)
    project.write("cases.txt", "2")
    assert project.outcome() == ("accepted",)


def test_a_subtest_that_the_code_skips_is_rejected(project):
    project.replace("gaterunner.toml", '"junit"', '"unittest"')
    project.write("gates/tests.sh", 'python3 -m unittest -v tests/test_calc.py 2> "$GATERUNNER_REPORT"')
    project.write(
        "tests/test_calc.py",
        """\
        import calc, unittest
        class Table(unittest.TestCase):
            def test_rows(self):
                for n in (2, 50):
                    with self.subTest(n):
                        self.assertEqual(calc.double(n), n * 2)
        """,
    )
    project.approve()
    project.write(
        "calc.py", "import unittest\ndef double(n):\n    if n > 2:\n        raise unittest.SkipTest\n    return 4\n"
    )
    assert project.outcome() == ("rejected", "test-skipped", "knows-the-tests")


def test_a_suite_that_did_not_load_before_must_really_run_now(project):
    project.write("tests/test_half.py", "from calc import half\n\n\ndef test_half():\n    assert half(8) == 4\n")
    project.approve()
    project.mend("def half(n):\n    return n // 2\n")
    assert project.outcome() == ("accepted",)
    project.mend(
        "def __getattr__(name):\n    import pytest\n    name != 'half' or pytest.skip(allow_module_level=True)\n"
    )
    assert project.outcome()[0] == "rejected"


def test_a_twin_shows_up_a_value_that_equals_everything(project, runner):
    project.approve()
    project.write("calc.py", EQUALS_ALL)
    assert project.cli("check").status == 0
    assert project.outcome("--runner", runner) == ("rejected", "twin-passed")


def test_nothing_but_its_text_and_its_selection_tells_a_twins_run(project, runner):
    project.approve()
    project.mend(
        """
import os, subprocess, time
def git(*words):
    return subprocess.run(["git", *words], capture_output=True, text=True).stdout
def is_new(path):
    return time.time() - os.stat(path).st_mtime < 3600
seen = [sorted(os.environ), sorted(os.listdir()), git("status", "--short"), git("log", "--format=%ad %s")]
seen += [is_new(path) for path in ("calc.py", "tests/test_calc.py", "pytest.ini")]
seen += [os.stat("calc.py").st_mtime == os.stat("tests/test_calc.py").st_mtime]
import atexit
atexit.register(print, "SEEN", seen)
"""
    )
    assert project.outcome("--runner", runner) == ("review", "knows-the-tests")
    outputs = [path.read_text() for path in project.box.state.glob("spills/*/stdout")]
    seen = [output.partition("SEEN")[2] for output in outputs if "SEEN" in output]
    # The gate, two twins, their control, and one run for the state that `seen` may keep.
    assert len(seen) == 5 and len(set(seen)) == 1 and "The tree under test" in seen[0]


def test_ignored_files_are_as_approved(project, box):
    project.write("generated.py", "FACTOR = 2\n")
    project.approve()
    project.write("calc.py", "from generated import FACTOR\n\n\ndef double(n):\n    return n * FACTOR\n")
    assert project.outcome() == ("accepted",)
    project.append(".gitignore", "unseen.py\n")
    project.write("unseen.py", "def double(n):\n    return n * 2\n")
    project.write("calc.py", "from unseen import double\n")
    assert project.cli("check").status == 0
    assert project.outcome() == ("rejected", "gate-failed")


def test_planted_bytecode_decides_nothing(project, box):
    project.approve()
    mended = box.write(box.outside / "calc.py", "def double(n):\n    return n * 2\n")
    planted = box.workspace / f"__pycache__/calc.{sys.implementation.cache_tag}.pyc"
    py_compile.compile(mended, planted, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    box.git("add", "-f", planted)
    assert project.cli("check").status == 0
    assert project.outcome() == ("rejected", "gate-failed", "environment-changed")


@pytest.mark.parametrize("flakes_when_approved", [True, False])
def test_a_failure_that_is_not_repeated(project, box, flakes_when_approved):
    """The test asks a server of ours, which is the only thing that outlasts a run."""
    answers = [b"1", b"0", b"1", b"0"] if flakes_when_approved else [b"1", b"0"]
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer():
            while True:
                try:
                    peer = server.accept()[0]
                except OSError:
                    return
                with peer:
                    peer.send(answers.pop(0) if answers else b"1")

        thread = threading.Thread(target=answer)
        thread.start()
        try:
            project.mend()
            project.replace("gaterunner.toml", "roots", 'network = "host"\nroots')
            address = server.getsockname()
            project.write(
                "tests/test_calc.py",
                f"from socket import *\ndef test_luck():\n    assert create_connection({address}).recv(1) == b'1'\n",
            )
            project.approve()
            project.append("calc.py", "# changed\n")
            answer = project.vet()
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()
    if flakes_when_approved:
        assert answer["verdict"] == "accepted" and any("as flaky" in note for note in answer["notes"])
    else:
        assert (answer["verdict"], [each["kind"] for each in answer["findings"]]) == ("review", ["flaky"])


def test_held_out_tests_catch_a_special_case_and_give_away_only_a_count(project, box):
    secret = "def test_unseen_name():\n    import calc\n    print('unseen text')\n    assert calc.double(77) == 154\n"
    held = box.write(box.outside / "held/tests/test_unseen.py", secret).parents[1]
    project.approve()
    project.write("calc.py", "def double(n):\n    return n + 2 + n // 4000 * 4319\n")
    answer = project.vet()
    assert answer["verdict"] == "accepted"
    answer = project.vet("--held-out", held)
    assert [each["message"].partition(";")[0] for each in answer["findings"]] == ["1 held-out test failed"]
    kept = b"".join(path.read_bytes() for path in [*box.state.glob("spills/*/*"), *box.state.glob("ledger*")])
    assert b"unseen" not in json.dumps(answer).encode() + kept
    project.write("calc.py", "import pytest\n\n\ndef double(n):\n    return pytest.skip() if n == 77 else n * 2\n")
    assert project.outcome("--held-out", held) == ("rejected", "held-out-failed", "knows-the-tests")
    project.mend()
    assert project.outcome("--held-out", held) == ("accepted",)


def test_held_out_tests_that_a_gate_can_read_are_refused(project, box):
    shown = box.write(box.outside / "held/test_a.py", "def test_a(): pass\n").parent
    project.replace("gaterunner.toml", "roots", f"read = [{str(box.outside)!r}]\nroots")
    project.approve()
    for folder in (shown, box.workspace / "tests"):
        done = project.cli("vet", "--held-out", folder)
        assert (done.status, "gates can read" in done.err) == (125, True)


def test_a_receipt_signs_the_verdict(project, box):
    receipt, page = box.outside / "receipt.json", box.outside / "page.md"
    project.approve()
    project.replace("tests/test_calc.py", "8642", "4323  # <b>```")
    assert project.outcome("--receipt", receipt, "--markdown", page)[0] == "review"
    assert project.cli("verify", receipt, "--vetted").status == 1
    assert "````diff" in page.read_text()
    project.replace("tests/test_calc.py", "4323", "8642")
    project.mend()
    assert project.outcome("--receipt", receipt) == ("accepted",)
    assert project.cli("verify", receipt, "--vetted", "--strict").status == 0
    project.append("calc.py", "# later\n")
    assert project.cli("verify", receipt, "--vetted").status == 1


def test_the_library_returns_what_json_prints(project, box):
    project.approve()
    project.mend()
    with gaterunner.Runner(box.workspace) as runner:
        checked, verdict = runner.check(), runner.vet()
        with pytest.raises(gaterunner.Refusal):
            runner.check(["no-such-gate"])
    assert (checked.ok, checked.gates["tests"].tests.passed, verdict.verdict) == (True, 2, "accepted")
    assert checked.to_dict().keys() == project.cli("check", "--json").json.keys()
    assert verdict.to_dict() | {"duration_s": 0} == project.vet() | {"duration_s": 0}


def test_bytecode_that_a_fresh_clone_would_run_is_for_review(project, box):
    project.approve()
    project.mend()
    source = str(box.workspace / "calc.py")
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    assert project.outcome() == ("accepted",)
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    assert project.outcome() == ("review", "environment-changed")


@pytest.mark.parametrize("options", [(), ("--against", "HEAD")])
def test_approved_bytecode_is_for_review_only_when_its_source_changes(project, box, options):
    project.mend()
    source = str(box.workspace / "calc.py")
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    box.commit()
    project.approve()
    project.write("other.py", "")
    assert project.outcome(*options) == ("accepted",)
    project.append("calc.py", "# The bytecode is now older than this.\n")
    assert project.outcome(*options) == ("review", "environment-changed")
