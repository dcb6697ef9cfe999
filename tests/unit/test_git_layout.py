import pytest
from unit.sites import table

from gaterunner.policy import git_layout

WORKTREE = ".git = gitdir: @/main/.git/worktrees/ws\n"
OWN = "@/main/.git/worktrees/ws"
BACK, COMMON = f"{OWN}/gitdir = @/ws/.git\n", f"{OWN}/commondir = ../..\n"
MODULE = ".git = gitdir: ../.git/modules/ws\n"


@table(
    "tree, shown",
    {
        "no repository": ([], []),
        "a plain repository": ([".git/config = worktree = .."], []),
        "a linked worktree": ([WORKTREE, BACK, COMMON], ["@/main/.git"]),
        "one that points back by a relative path": (
            [WORKTREE, f"{OWN}/gitdir = ../../../../ws/.git", COMMON],
            ["@/main/.git"],
        ),
        "another's worktree": ([WORKTREE, f"{OWN}/gitdir = @/other/.git", COMMON], []),
        "one that points back at another name": ([WORKTREE, f"{OWN}/gitdir = @/ws/other", COMMON], []),
        "one whose common folder is elsewhere": ([WORKTREE, BACK, f"{OWN}/commondir = @/home"], []),
        "one whose common folder is the root folder": ([WORKTREE, BACK, f"{OWN}/commondir = /"], []),
        "a link to another's worktree": ([f".git -> {OWN}", f"{OWN}/gitdir = @/other/.git", COMMON], []),
        "a submodule": ([MODULE, "@/.git/modules/ws/config = [core]\n\tworktree = ../../../ws"], ["@/.git/modules/ws"]),
        "another's submodule": ([MODULE, "@/.git/modules/ws/config = [core]\n\tworktree = ../../../other"], []),
        "a claim on the home folder": ([".git = gitdir: @/home", "@/home/"], []),
    },
)
def test_a_git_folder_outside_is_shown_only_if_it_names_the_workspace(site, tree, shown):
    site.make(*tree)
    assert site.told(git_layout.outside(site.workspace)) == shown


LENDS = ".git/objects/info/alternates = "


@table(
    "tree, lent",
    {
        "none": ([".git/objects/"], []),
        "a shared clone": ([LENDS + "# why\n@/a/objects\r\n", "@/a/HEAD"], ["@/a/objects"]),
        "a relative path": ([LENDS + "../../../a/objects", "@/a/HEAD"], ["@/a/objects"]),
        "a worktree of one": ([WORKTREE, COMMON, f"@/main/{LENDS}@/a/objects", "@/a/HEAD"], ["@/a/objects"]),
        "a lender that borrows, in a circle": (
            [
                *(LENDS + "@/a/objects", "@/a/objects/info/alternates = @/b/objects", "@/a/HEAD", "@/b/HEAD"),
                "@/b/objects/info/alternates = @/a/objects",
            ],
            ["@/a/objects", "@/b/objects"],
        ),
        "folders that hold no objects": ([LENDS + "@/a/secrets\n@/b/objects", "@/a/HEAD", "@/b/objects/"], []),
        "one on a late line": ([LENDS + "\n" * 16 + "@/a/objects", "@/a/HEAD"], []),
        "too many": (
            [
                LENDS + "\n".join(f"@/{number}/objects" for number in range(16)),
                "@/0/objects/info/alternates = @/16/objects",
                *(f"@/{number}/HEAD" for number in range(17)),
            ],
            [f"@/{number}/objects" for number in range(16)],
        ),
    },
)
def test_alternates(site, tree, lent):
    site.make(*tree)
    assert site.told(git_layout.alternates(site.workspace)) == lent


def test_a_bare_repository_is_shown_without_the_worktrees_in_it(site):
    own = "@/worktrees/ws"
    site.make(f".git = gitdir: {own}", f"{own}/gitdir = @/ws/.git", f"{own}/commondir = ../..", "@/logs -> home")
    shown = site.told(git_layout.outside(site.workspace))
    assert {"@/HEAD", "@/objects", "@/worktrees"} <= set(shown)
    assert not {"@", "@/logs"} & set(shown)


@pytest.mark.parametrize(
    "entry, folder",
    [
        (".git/", "@/ws/.git"),
        (".git -> real", "@/ws/real"),
        (".git = gitdir: a:b \r\n", "@/ws/a:b"),
        (".git = gitdir: a\0b", "@/ws/ab"),
        (".git = other: a", "@/ws/.git"),
    ],
)
def test_folder(site, entry, folder):
    site.make(entry)
    assert site.told(git_layout.folder(site.workspace)) == folder


def test_a_worktrees_settings_and_hooks_come_from_both_git_folders_and_the_home_folder(site):
    site.make(WORKTREE, BACK, COMMON)
    assert [path for path in site.told(git_layout.hooks(site.workspace)) if path.startswith("@")] == [
        "@/ws/.git",
        OWN,
        "@/main/.git",
        "@/main/.git/config",
        f"{OWN}/config.worktree",
        "@/home/.gitconfig",
        "@/home/.config/git/config",
        "@/main/.git/hooks",
    ]


def added(site, *tree):
    usual = git_layout.hooks(site.workspace)
    site.make(*tree)
    return site.told([path for path in git_layout.hooks(site.workspace) if path not in usual])


@pytest.mark.parametrize(
    "line, folder",
    [
        ("\thooksPath = my hooks ", "my hooks"),
        ("HOOKSPATH=a=b", "a=b"),
        ('[core "[x]"] hookspath = h', "h"),
        ('hooksPath = "a #;b" # why', "a #;b"),
        ("hooksPath = my hooks # why; see [1]", "my hooks"),
        ("hooksPath = h ; why # not", "h"),
        ("hooksPath = h\0s", "h"),
        ("hooksPath = :(optional)h", "h"),
        ("hooksPath =", None),
        ("# hooksPath = h", None),
    ],
)
def test_hooks_path(site, line, folder):
    assert added(site, f".git/config = [core]\n{line}\n") == ([f"@/ws/{folder}"] if folder else [])


def test_includes_are_followed_once_each(site):
    tree = [".git/config = [include] path = ../one", "one = [include] path = sub/two"]
    tree += ["sub/two = [include] path = ../one\n[core] hooksPath = h"]
    assert added(site, *tree) == ["@/ws/one", "@/ws/sub/two", "@/ws/h"]


def test_a_chain_of_includes_is_cut_at_a_hundred_files(site):
    chain = [f"{index} = [include] path = {index + 1}" for index in range(110)]
    assert len(added(site, ".git/config = [include] path = ../0", *chain)) == 100


def test_a_hook_that_is_a_link_counts_so_that_its_target_does(site):
    assert added(site, ".git/hooks/plain", ".git/hooks/pre-push -> ../../push.sh") == ["@/ws/.git/hooks/pre-push"]


HOOKS = "[core] hooksPath = h"


@table(
    "tree, paths",
    {
        "a conditional include": ([f"i = {HOOKS}", '.git/config = [includeIf "a"] path = ../i'], ["i", "h"]),
        "a tool's path is no include": ([f"i = {HOOKS}", ".git/config = [difftool] path = ../i"], []),
        "dot-dot after a link": (
            [".git/config = [core] hooksPath = l/../h", "l -> a/b", "a/b/"],
            ["h", "a/h"],
        ),
        "a link, which the guard itself follows": ([".git/config = [core] hooksPath = l", "l -> a", "a/"], ["l"]),
        "from the git folder, for a push": ([".git/config = [core] hooksPath = ../h"], ["h"]),
    },
)
def test_more_ways_to_name_hooks(site, tree, paths):
    inside = [path for path in added(site, *tree) if path.startswith("@/ws/")]
    assert inside == [f"@/ws/{path}" for path in paths]


@table(
    "tree, paths",
    {
        "a submodule that is only named": ([".gitmodules = [submodule] path = sub"], ["sub/.git"]),
        "one that is only checked out, and its own": (
            [
                f".git/modules/a/b/config = {HOOKS}\nworktree = ../../../../sub",
                ".git/modules/a/loop -> ..",
                "sub/.git = gitdir: ../.git/modules/a/b",
                "sub/.gitmodules = [submodule] path = deep",
            ],
            ["sub/h", "sub/.git", "sub/deep/.git"],
        ),
        "several, in several folders": (
            [
                ".git/config",
                ".gitmodules = [submodule] path = named",
                *(f".git/modules/{name}/s/config = [core] worktree = @/ws/{name}" for name in "ab"),
            ],
            ["named/.git", "a/.git", "b/.git"],
        ),
        "a worktree inside": (
            [".git/worktrees/w/gitdir = @/ws/w/.git", ".git/worktrees/x/gitdir = no", f"@/home/.gitconfig = {HOOKS}"],
            ["w/.git", "w/h"],
        ),
        "the repository above": (["@/.git/config = [core] hooksPath = ws/h"], ["h"]),
    },
)
def test_other_checkouts_in_and_around_the_workspace_count(site, tree, paths):
    assert {f"@/ws/{path}" for path in paths} <= set(added(site, *tree))


def test_a_checkout_elsewhere_does_not_count(site):
    assert added(site, ".gitmodules = [submodule] path = ../out", ".git/worktrees/w/gitdir = @/w/.git") == []


def test_checkouts_are_counted_once_each_and_up_to_a_limit(site, monkeypatch):
    monkeypatch.setattr(git_layout, "_MAX_CHECKOUTS", len(git_layout.checkouts_around(site.root)) + 3)
    listed = [f".git/worktrees/{name}/gitdir = @/ws/{name[0]}/.git" for name in ("a", "a2", "b", "c")]
    assert [path for path in added(site, *listed) if path.endswith(".git")] == ["@/ws/a/.git", "@/ws/b/.git"]


def test_variables_name_hooks_and_includes(site, monkeypatch):
    site.make(f"i = {HOOKS}")
    given = f"'include.path={site.workspace.lstrip('/')}/i' 'core.hooksPath=direct'"
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", given)
    assert {"@/ws/i", "@/ws/h", "@/ws/direct"} <= set(site.told(git_layout.hooks(site.workspace)))


def test_a_pointer_is_read_no_further_than_a_path_can_go(site):
    site.make(".git = gitdir: " + "./" * 2047 + "abc")
    assert site.told(git_layout.folder(site.workspace)) == "@/ws/ab"
