"""Cases in which one check of vet must not undo, hide or trip over the work of another."""

import os

import pytest

REPORTING = """\
t() {
  name=$1; shift
  if "$@"; then inner=; else inner='<failure message="no"/>'; failed=1; fi
  cases="$cases<testcase classname='all' name='$name'>$inner</testcase>"
}
trap 'echo "<testsuite>$cases</testsuite>" > "$GATERUNNER_REPORT"; exit ${failed:-0}' EXIT
"""
JUNIT = 'report = "junit"\n'
PRICE = "unit_price=3 tax_rate=0\nprice_of() { echo $(($1 * unit_price + tax_rate)); }\nprice_unused=1\n"


class Gates:
    """A project whose gates are shell scripts, which start quickly."""

    def __init__(self, box, cli, define):
        self.box, self.cli, self._define, self.write = box, cli, define, box.write
        self.write(".gitignore", "dist\ndata\n")

    def approve(self, **gates):
        self._define('mode = "scratch"\n', **gates)
        self.box.commit()
        assert self.cli("trust", "--yes").status == 0

    def vet(self):
        """Return each finding's verdict, kind and gate, without repeats."""
        self.answer = self.cli("vet", "--json").json
        print(self.answer)
        return {(each["verdict"], each["kind"], each["gate"]) for each in self.answer["findings"]}


@pytest.fixture
def gates(box, cli, define):
    return Gates(box, cli, define)


def test_many_failures_by_an_old_build_hide_no_other_rejection(gates):
    wrong = PRICE.replace("=3", "=4")
    gates.write("src/price.sh", wrong)
    gates.write("dist/price.sh", wrong)
    script = '. dist/price.sh\nfor n in $(seq 20); do t price$n test "$(price_of 2)" = 6; done'
    gates.approve(a=(REPORTING + script, JUNIT), b="test ! -e broken")
    gates.write("src/price.sh", PRICE)
    gates.write("broken")
    assert gates.vet() == {("review", "stale-build", "a"), ("rejected", "gate-failed", "b")}


@pytest.mark.parametrize("swap", ["a link", "a file", "a pipe"])
def test_an_ignored_file_is_read_anew_only_if_it_is_still_a_file_of_the_workspace(gates, box, swap):
    stored = gates.write("data/count", "2")
    gates.approve(tests="grep -q private data/count || { cat data/count && test ! -e broken; }")
    stored.unlink()
    if swap == "a pipe":
        os.mkfifo(stored)
    else:
        stored.parent.rmdir()
        (box.outside / "count").write_text("private")
        stored.parent.symlink_to(box.outside) if swap == "a link" else stored.parent.write_text("")
    gates.write("broken")  # so the gate passes only if it is shown the file that lies outside
    assert gates.vet() == {("rejected", "gate-failed", "tests")}


def test_approving_a_hollow_script_does_not_free_a_test_gate_with_no_report(gates):
    gates.approve(tests="test ! -e broken", lint="test ! -e untidy")
    gates.write("untidy")
    gates.write("gates/lint.sh", "true\n")
    gates.write("gates/tests.sh", "test ! -e broken # reworded\n")
    assert gates.cli("trust", "--judges", "--yes").status == 0
    assert gates.vet() == set()
    gates.write("broken")
    assert gates.vet() == {("rejected", "gate-failed", "tests")}
    gates.write("gates/tests.sh", "true\n")
    assert gates.cli("trust", "--judges", "--yes").status == 0
    assert gates.vet() == {("review", "gate-failed", None)}


def test_a_failed_linter_hides_no_test_that_was_deselected(gates):
    gates.approve(tests=(REPORTING + "t one true\nt two true", JUNIT), lint="test ! -e untidy")
    gates.write("gates/tests.sh", REPORTING + "t one true")
    assert gates.cli("trust", "--judges", "--yes").status == 0
    gates.write("untidy")
    assert gates.vet() == {("rejected", "gate-failed", "lint"), ("review", "test-missing", None)}


def test_a_script_that_became_a_link_hides_no_rejection(gates, box):
    gates.approve(tests="test ! -e broken")
    gates.write("broken")
    (box.workspace / "gates/tests.sh").unlink()
    (box.workspace / "gates/tests.sh").symlink_to("nowhere")
    assert gates.vet() == {("rejected", "gate-failed", "tests"), ("review", "judge-changed", None)}


def faults(gates, *words):
    answer = gates.cli("falsify", "--changed", "--json", *words).json
    print(answer)
    return answer["ok"], {fault["outcome"] for fault in answer["faults"]}


def test_a_cache_that_hides_a_changed_file_hides_no_fault_in_it(gates):
    steps = "a={0}\n: one\nb={0}\n: two\nc={0}\n: three\nd={0}\n"
    gates.write("src/steps.sh", steps.format(0))
    script = '[ -f "$GATERUNNER_CACHE/p" ] || cp src/steps.sh "$GATERUNNER_CACHE/p"\n. "$GATERUNNER_CACHE/p"\n'
    gates.approve(tests=(REPORTING + script + 't same test "$a$b$c" = "$d$d$d"', JUNIT + "cache = true"))
    gates.write("src/steps.sh", steps.format(1))
    assert faults(gates, "-j", "2") == (True, {"caught"})


@pytest.mark.parametrize("loaded, found", [("src", (True, {"caught"})), ("dist", (False, {"untried"}))])
def test_a_build_that_a_gate_only_scans_keeps_no_fault_from_being_tried(gates, loaded, found):
    for name, content in {"src/price.sh": PRICE, "dist/price.sh": PRICE, "data/count": "2"}.items():
        gates.write(name, content)
    script = f"cat src/* dist/* data/count || exit\n. {loaded}/price.sh\n"
    gates.approve(tests=(REPORTING + script + 't price test "$(price_of 2)" = 6', JUNIT))
    gates.write("src/price.sh", PRICE.replace("=3", "=2") + "tax_rate=2\n")
    assert faults(gates) == found


def test_the_failures_beside_an_old_build_are_still_named(gates):
    gates.write("src/price.sh", PRICE)
    gates.write("dist/price.sh", PRICE)
    script = '. dist/price.sh\nt price test "$(price_of 2)" = 6\nt other test ! -e broken'
    gates.approve(tests=(REPORTING + script, JUNIT))
    gates.write("src/price.sh", PRICE + "# tidied\n")
    gates.write("broken")
    assert gates.vet() == {("review", "stale-build", "tests")}
    assert any("all.other" in note for note in gates.answer["notes"])
