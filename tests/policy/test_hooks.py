"""A hooks folder is protected wherever git learns of it. Real git is the control."""

import random
import subprocess

import pytest

from gaterunner.policy import git_settings

NAMED = '[core]\n\thooksPath = "tools/"ho\\\noks ; why\n'


@pytest.mark.parametrize(
    "source",
    ["XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "count", "includeIf", "worktree", "submodule"],
)
def test_a_gate_cannot_plant_a_hook(box, monkeypatch, needs, source):
    needs("git")
    needs("bwrap")
    box.commit()
    checkout, settings = box.workspace, box.write(box.outside / "git/config", NAMED)
    if source == "count":
        for name, value in {"COUNT": "1", "KEY_0": "core.hooksPath", "VALUE_0": "tools/hooks"}.items():
            monkeypatch.setenv("GIT_CONFIG_" + name, value)
    elif source == "includeIf":
        box.git("config", "includeIf.gitdir:**/[w]orkspace/.path", settings)
    elif source == "worktree":
        box.git("config", "extensions.worktreeConfig", "true")
        box.git("config", "--worktree", "core.hooksPath", "tools/hooks")
    elif source == "submodule":
        box.commit(box.outside)
        box.git("submodule", "add", "-q", box.outside, "lib/sub")
        box.git("config", "core.hooksPath", "tools/hooks", cwd=(checkout := box.workspace / "lib/sub"))
    else:
        monkeypatch.setenv(source, str(box.outside if source == "XDG_CONFIG_HOME" else settings))
    assert box.git("rev-parse", "--git-path", "hooks", cwd=checkout) == "tools/hooks"
    (checkout / "tools/hooks").mkdir(parents=True)
    script = f"cd {checkout}; touch tools/other tools/hooks/pre-commit"
    box.run(script, name="g.sh", mode="workspace-write", runner="bwrap")
    assert sorted(path.name for path in checkout.glob("tools/**/*")) == ["hooks", "other"]


def test_settings_are_read_as_git_reads_them(box, needs):
    needs("git")
    chance, compared = random.Random(1), 0
    pieces = ["a", "b/", " ", '"', '" "', "\\\n", "\\\\", '\\"', "\\t", "#", ";", "=", "[", "]", "\r\n", "\nk = ", "é"]
    for _ in range(150):
        text = chance.choice(["[s]", '\ufeff[S "x]"]\n']) + "K=" + "".join(chance.choices(pieces, k=6))
        command = ["git", "config", "-z", "--list", "-f", box.write("c", text.encode())]
        done = subprocess.run(command, capture_output=True)
        if done.returncode == 0:
            rows = [row.partition("\n") for row in done.stdout.decode().split("\0")]
            wanted = [value for key, _, value in rows if key.endswith(".k") and value]
            assert git_settings.values(str(box.workspace / "c"), "s.k") == wanted, text
            compared += 1
    assert compared > 50
