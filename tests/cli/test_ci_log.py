"""Nothing that gaterunner prints is a command to a CI job's runner."""

import io
import json
import re
import sys

import pytest

from gaterunner.cli import ci_log

COMMAND = re.compile(r"##(vso|teamcity)?\[|(^|[\r\n])\s*::")
SAID = "::error::a\n \t::add-mask::b\nc\r::notice::d ###[error]e ##vso[task.complete] ##teamcity[f]\n"


def test_commands_are_spelled_out_and_other_text_and_json_are_as_they_were():
    assert len(COMMAND.findall(SAID)) == 6
    assert not COMMAND.search(ci_log.inert(SAID))
    assert json.loads(ci_log.inert(json.dumps(SAID))) == SAID
    assert ci_log.inert(other := "## a [b] tests/a.py::c #[test]\n") == other


@pytest.mark.parametrize("parts", [("#", "#[error]a"), ("##", "[error]a"), ("a\n :", ":error::a"), ("a", "\n::b::")])
def test_no_command_is_made_of_two_streams_that_share_a_pipe(monkeypatch, parts):
    pipe = io.StringIO()
    monkeypatch.setattr(sys, "stdout", pipe)
    monkeypatch.setattr(sys, "stderr", pipe)
    with ci_log.guarded():
        sys.stdout.write(parts[0])
        sys.stderr.write(parts[1])
    assert not COMMAND.search(pipe.getvalue())


def test_every_command_is_inert_in_a_ci_job(box, cli, define, monkeypatch):
    box.write("said", SAID.encode())
    define(a="cat said; cat said >&2; exit 1")
    assert COMMAND.search(cli("run", "--gate", "a").out)  # elsewhere, a pipe gets the gate's own text
    assert "error]e" in (shown := cli("check").out) and not COMMAND.search(shown)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    result = cli("run", "--json", "--gate", "a")
    assert "###[error]e" in result.json["stdout"]["text"]
    for done in (result, cli("run", "--gate", "a"), cli("output", result.json["run_id"])):
        assert "error]e" in done.out
        assert not COMMAND.search(done.out + "\n" + done.err)
