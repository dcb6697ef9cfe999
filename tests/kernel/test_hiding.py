"""A hidden path stays hidden: when the host replaces it, in Docker, and when the service that makes copies is wrong."""

import os

import pytest

from gaterunner.copies import prepare
from gaterunner.kernel import Places
from gaterunner.policy.model import Request
from harness import NO_PIDFD_GETFD, Watcher, passed

SAVED = [".env", "app/deep/.env", "vault/key"]


@pytest.mark.parametrize("mode", ["read-only", "scratch"])
def test_a_hidden_file_that_is_saved_during_a_run_stays_hidden(box, runner, mode):
    for name in [*SAVED, "app/plain"]:
        box.write(name, "old ")
    (box.workspace / "link").symlink_to("app/plain")
    flag = box.outside / "saved"
    box.policy(f'hide = ["vault", "app/deep/.env"]\nread = ["{box.outside}"]')
    wait = f"echo up; until [ -e {flag} ]; do sleep 0.01; done"
    box.write("gate.sh", f"{wait}; cat {' '.join(SAVED)} .env~ link 2>/dev/null; true")

    def save():
        if not flag.exists():
            (box.workspace / ".env").rename(box.workspace / ".env~")
            (box.workspace / "vault").rename(box.outside.parent / "old-vault")
            for name in SAVED:
                box.write(name + ".new", "new ").rename(box.workspace / name)
            if mode == "scratch":  # an overlay shows what has a new name, as it shows any new file
                (box.workspace / ".env~").unlink()
            flag.touch()

    with box.session(mode, runner, standby=False) as session:
        assert passed(session.run(Request("gate.sh"), None, [Watcher(save)]).result) == "up\nold "


def test_the_folder_of_a_hidden_file_is_otherwise_as_it_was(box):
    for name in (".env", "src/file", "out/file"):
        box.write(name, "1")
    box.commit()
    box.policy('write = ["out"]')
    script = "ls -A | xargs; touch new src/new 2>&1 | wc -l; echo 2 > out/new; cd src; git status --short"
    listed = ".env .git gate.sh out src\n2\n?? ../gate.sh\n?? ../out/new\n"
    assert passed(box.run(script, name="gate.sh", runner="bwrap")) == listed
    assert (box.workspace / "out/new").read_text() == "2\n"


@pytest.mark.parametrize("mode", ["read-only", "scratch"])
def test_a_folder_is_hidden_where_the_broker_may_not_borrow_a_descriptor(box, mode):
    box.write("vault/key")
    box.write("gate.sh", f"ls; ls vault {box.workspace}/vault; true")
    box.policy('hide = ["vault"]')
    result = box.json("run", "--runner", "landlock", "--mode", mode, "gate.sh", prefix=NO_PIDFD_GETFD)
    assert (result["stdout"]["text"], result["sandbox"]["enforcement"]) == ("gate.sh\n", "full")


def test_a_folder_that_no_copy_can_hide_is_then_a_gap(box):
    box.write(box.outside / "vault/key")
    box.write("gate.sh", "true")
    box.policy(f'read = ["{box.outside}"]\nhide = ["{box.outside}/vault"]')
    words = "run", "--runner", "landlock", "gate.sh"
    assert "--accept-gap hidden-paths. " in box.json(*words, prefix=NO_PIDFD_GETFD)["message"]
    accepted = box.json(words[0], "--accept-gap", "hidden-paths", *words[1:], prefix=NO_PIDFD_GETFD)
    assert (accepted["status"], accepted["sandbox"]["gaps"]) == ("passed", ["hidden-paths"])


def run_on_a_copy(box, runner):
    box.write(".env", "secret")
    box.write("vault/key", "secret")
    box.policy('scratch = "copy"\nhide = ["vault"]')
    return box.run("cat .env vault/key; echo ran", name="gate.sh", mode="scratch", runner=runner)


@pytest.mark.parametrize("forgotten", [".env", "vault"])
def test_the_kernel_refuses_a_copy_that_holds_a_hidden_path(box, runner, monkeypatch, forgotten):
    assert passed(run_on_a_copy(box, runner)) == "ran\n"
    fill = prepare.Stage.fill
    monkeypatch.setattr(prepare.Stage, "fill", lambda self, hidden, *more: fill(self, set(hidden) - {forgotten}, *more))
    result = run_on_a_copy(box, runner)
    assert (result.code, result.stdout.text) == ("INTERNAL", "")
    assert f"holds '{forgotten}', which is hidden" in result.message


def through_a_link(box, places):
    os.symlink(box.workspace, places.slot + "/link")
    return places._replace(copy=places.slot + "/link")


WRONG_FOLDERS = {
    "the workspace as its copy": lambda box, places: places._replace(copy=str(box.workspace)),
    "a link as the copy": through_a_link,
    "no copy": lambda box, places: Places(),
    "the state folder as the slot": lambda box, places: places._replace(slot=str(box.state)),
    "the state folder as the cache": lambda box, places: places._replace(cache=str(box.state)),
    "a hidden folder, borrowed": lambda box, places: places._replace(borrowed=(f"{box.workspace}/vault",)),
    "an outside folder, borrowed": lambda box, places: places._replace(borrowed=(str(box.outside),)),
    "a secret as git's index": lambda box, places: places._replace(git_index=(f"{box.workspace}/.env",) * 2),
}


@pytest.mark.parametrize("wrong", WRONG_FOLDERS.values(), ids=WRONG_FOLDERS)
def test_the_kernel_refuses_a_folder_that_is_not_the_runs_own(box, monkeypatch, wrong):
    claim = prepare.Stage.claim
    monkeypatch.setattr(prepare.Stage, "claim", lambda self: wrong(box, claim(self)))
    result = run_on_a_copy(box, None)
    assert (result.code, result.stdout.text) == ("INTERNAL", "")
    assert result.message.endswith("so nothing was run. This is a fault in gaterunner")
