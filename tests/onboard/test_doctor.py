"""`doctor` names the true cause when bwrap fails, and says which limits are hard."""

import pytest

from harness import wrap_bwrap


@pytest.mark.parametrize(
    ("words", "blamed", "remedy"),
    [
        ("bwrap: Unknown option --as-pid-1", "bwrap", "too old"),
        ("bwrap: out of sorts", "bwrap", "user namespaces work"),
        ("bwrap: setting up uid map: Permission denied", "user namespaces", ""),
        ("bwrap: Can't mount proc on /newroot/proc: Operation not permitted", "user namespaces", ""),
    ],
)
def test_a_failing_bwrap_is_quoted_and_only_its_cause_is_blamed(box, cli, needs, monkeypatch, words, blamed, remedy):
    needs("bwrap")
    env = wrap_bwrap(box, f"if '--version' not in argv: sys.exit({words!r})")
    monkeypatch.setenv("GATERUNNER_BWRAP", env["GATERUNNER_BWRAP"])
    checks = {check["name"]: check for check in cli("doctor", "--json").json["checks"]}
    assert [name for name in ("bwrap", "user namespaces") if not checks[name]["ok"]] == [blamed]
    assert words in checks[blamed]["found"]
    assert remedy in checks[blamed]["remedy"]


def test_it_says_which_limits_are_hard(cli, runner):
    limits = cli("doctor", "--json", "--runner", runner).json["limits"]
    assert list(limits) == ["memory", "processes", "tmp_bytes"]
    assert limits["tmp_bytes"].startswith("hard: " if runner == "bwrap" else "sampled: ")
    shown = cli("doctor", "--runner", runner).out
    assert all(how in shown for how in limits.values())
