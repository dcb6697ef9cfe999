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
