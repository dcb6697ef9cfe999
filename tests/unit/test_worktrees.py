import os
import shutil

import pytest
from unit.sites import table

from gaterunner.diagnose import old_pins
from gaterunner.policy import load, pins, workspace, worktrees
from gaterunner.trees import pinning

POLICY = "gaterunner.toml = mode = 'workspace-write'"
HALF = (
    "POLICY_UNTRUSTED",
    "@/wt seems to be a worktree of @/ws, which is pinned, but its .git file and that repository do not name each "
    "other; have the operator run `git worktree repair`, or `gaterunner trust` here",
)


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda fd: None)


def add(site, top="@/wt", shared="@/ws/.git"):
    """What `git worktree add` leaves."""
    own = f"{shared}/worktrees/{os.path.basename(top)}"
    site.make(f"{top}/.git = gitdir: {own}\n", f"{own}/gitdir = {top}/.git\n", f"{own}/commondir = ../..\n")
    site.make(f"{top}/{POLICY}")


def trust(site, folder="@/ws"):
    site.make(f"{folder}/{POLICY}")
    pinning.write(load.parse(site.at(folder), site.state, None, {}), {})


def home(site, folder="@/wt"):
    pin = pins.covering(site.state, site.at(folder), site.at(f"{folder}/gaterunner.toml"))
    return pin and site.told(pin.workspace)


def remove(site, *names):
    for path in site.at(names):
        shutil.rmtree(path) if os.path.isdir(path) else os.unlink(path)


def revoke(site, folder="@/ws"):
    return pinning.revoke(site.state, site.at(folder), site.at(f"{folder}/gaterunner.toml"))


def test_a_worktree_has_its_homes_grants_and_is_held_to_its_policy(site):
    trust(site)
    add(site)
    policy = load.load(site.at("@/wt"), site.state, None, {})
    assert site.told((policy.workspace, policy.home, policy.pinned, policy.trusted)) == ("@/wt", "@/ws", True, True)
    site.make("@/wt/gaterunner.toml")
    assert site.refusal(load.load, site.at("@/wt"), site.state, None, {})[1] == (
        f"@/wt/gaterunner.toml has changed since it was pinned; {pins.REMEDY} "
        "(this folder is held to the pin of @/ws, as a worktree of it)"
    )


def test_its_own_pin_comes_first_and_covers_no_other(site):
    add(site)
    add(site, "@/other")
    trust(site, "@/wt")
    assert [home(site, folder) for folder in ("@/wt", "@/other", "@/ws")] == ["@/wt", None, None]
    trust(site)
    assert [home(site, folder) for folder in ("@/wt", "@/other")] == ["@/wt", "@/ws"]


def test_in_a_bare_repository_a_worktrees_pin_covers_the_others(site):
    site.make("@/bare/config = [core]\nbare = true")
    add(site, "@/wt", "@/bare")
    add(site, "@/other", "@/bare")
    trust(site, "@/other")
    assert home(site) == "@/other"


def test_a_pinned_subfolder_covers_the_same_subfolder(site):
    site.make(".git/")
    add(site)
    trust(site, "@/ws/pkg")
    add(site, "@/late")
    remove(site, "@/wt/.git", "@/ws/.git/worktrees/wt")
    assert [home(site, folder) for folder in ("@/wt/pkg", "@/late/pkg")] == ["@/ws/pkg"] * 2
    assert [home(site, folder) for folder in ("@/late", "@/late/other")] == [None, None]


@table(
    "edit",
    {
        "its .git is deleted": lambda site: remove(site, "@/wt/.git"),
        "its .git leads elsewhere": lambda site: site.make("@/wt/.git = gitdir: @/elsewhere/worktrees/wt"),
        "the repository names another": lambda site: site.make(".git/worktrees/wt/gitdir = @/else/.git"),
        "the repository has dropped it": lambda site: remove(site, "@/ws/.git/worktrees"),
    },
)
@pytest.mark.parametrize("joined", ["never", "at a call", "at trust"])
def test_an_edited_pointer_never_frees_it(site, edit, joined):
    trust(site)
    add(site)
    {"never": id, "at a call": home, "at trust": trust}[joined](site)
    edit(site)
    for _ in range(2):
        assert site.refusal(home, site) == HALF if joined == "never" else home(site) == "@/ws"


def test_trust_passes_over_a_half_joined_worktree(site):
    add(site)
    remove(site, "@/wt/.git")
    site.make(".git/worktrees/self/gitdir = @/ws/.git")
    trust(site)
    assert site.refusal(home, site) == HALF
    assert worktrees.Homes(site.state).claims(site.at("@/wt")) == [worktrees.Claim(site.workspace, is_proven=False)]


def test_it_stays_joined_with_both_pointers_gone_until_it_is_forgotten(site):
    add(site)
    trust(site)
    remove(site, "@/wt/.git", "@/ws/.git")
    assert home(site) == "@/ws"
    assert [pinning.forget(site.state, site.at("@/wt")) for _ in range(2)] == [True, False]
    assert home(site) is None


def test_the_path_moves_to_another_repository_only_once_the_first_has_let_go(site):
    add(site)
    trust(site)
    add(site, "@/wt", "@/second/.git")
    trust(site, "@/second")
    assert home(site) == "@/ws"
    remove(site, "@/ws/.git/worktrees")
    assert home(site) == "@/second"
    remove(site, "@/wt/.git", "@/second/.git")
    assert home(site) == "@/second"


def test_a_checkout_that_points_at_anothers_repository_does_not_take_its_worktrees(site):
    site.make("@/a/.git = gitdir: @/ws/.git", ".git/")
    trust(site, "@/a")
    trust(site)
    add(site)
    assert home(site) == "@/ws"


def test_revoking_frees_that_homes_worktrees_alone(site):
    add(site)
    add(site, "@/other", "@/second/.git")
    trust(site)
    trust(site, "@/second")
    remove(site, "@/other/.git")
    revoke(site)
    assert worktrees.Homes(site.state).claims(site.at("@/wt")) == []
    assert (home(site), home(site, "@/other")) == (None, "@/second")


def test_a_worktree_inside_its_home_is_a_workspace_of_its_own(site, monkeypatch):
    trust(site)
    add(site, "@/ws/inner")
    site.make("inner/sub/.git/")
    monkeypatch.chdir(site.at("@/ws/inner/sub"))
    assert site.told(workspace.find(None, site.state)) == "@/ws/inner"


def test_it_is_held_to_the_pin_even_if_it_cannot_be_remembered(site):
    trust(site)
    add(site)
    site.make("@/state/worktrees", "@/state/repositories/damaged")
    assert home(site) == "@/ws"


def test_a_call_from_a_joined_worktree_writes_nothing(site, monkeypatch):
    add(site)
    trust(site)
    monkeypatch.setattr(os, "replace", None)
    assert home(site) == "@/ws"


def test_a_worktree_is_known_by_a_git_file_or_by_a_link_in_its_place(site):
    add(site)
    site.make("@/linked/.git -> @/ws/.git/worktrees/wt", "@/module/.git = gitdir: @/ws/.git/modules/m")
    found = [old_pins.main_checkout(site.at(top)) for top in ("@/wt", "@/linked", "@/module", "@/ws")]
    assert site.told(found) == ["@/ws", "@/ws", None, None]


def test_an_older_pin_keeps_its_scope_and_a_run_is_told_so(site):
    add(site)
    policy = load.parse(site.at("@/wt"), site.state, None, {})
    assert old_pins.advice(policy) is None
    trust(site)
    assert old_pins.advice(policy) is None
    [file] = [os.path.join(folder, name) for folder, _, names in os.walk(site.state + "/pins") for name in names]
    site.make(f'{file} = {{"version": 1, "present": true, "policy": "", "judges": {{}}}}')
    assert home(site) is None
    assert site.told(old_pins.advice(policy)) == (
        "nothing is pinned here: this is a worktree of @/ws, whose pin is too old to cover worktrees; "
        "have the operator run `gaterunner trust` there again"
    )
    assert old_pins.advice(policy._replace(pinned=True)) is None
    assert old_pins.main_checkout(site.workspace) is None
    assert site.told(old_pins.main_checkout(site.at("@/wt/pkg"))) == "@/ws/pkg"
    site.make(file)
    assert old_pins.advice(policy) is None
