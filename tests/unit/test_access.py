import os

import pytest
from unit.sites import DANGER, access, guards, table

from gaterunner.policy import admit
from gaterunner.policy.access import Access, make_access, make_guards, protected_names, writes_workspace
from gaterunner.policy.model import Request
from gaterunner.policy.toolchains import Tools

WRITE = "workspace-write"
TOOLS = Tools(("@/etc", "@/usr"), {"@/bin": "usr/bin"}, ("@/etc/key", "@/etc/shadow"), {}, (), {})
TREE = [
    "@/usr/lib/", "@/etc/shadow", "@/data/sub/", "@/data/g.py", "@/cache/sub/", "@/run/resolv.conf", "build/sub/",
    "@/alias -> data", "@/data/link -> ../cache", "@/cache/link -> ../data", "door -> ../data", "@/into -> ws/build",
]  # fmt: skip


def viewed(site, text, mode):
    return make_access(site.policy(text), mode, site.at(TOOLS))


def test_the_default_view(site):
    text = "allow_syscalls = ['ptrace']\nlimits = {tmp_bytes = 5, processes = 6}"
    assert site.told(viewed(site, text, "scratch")) == Access(
        "scratch", "@/ws", TOOLS.readable, (), TOOLS.links, TOOLS.secrets, "none", ("ptrace",), 5, 6
    )


@table(
    "text, readable, writable, links",
    {
        "read": ("read = ['../data', '../data/sub', '../usr/lib']", ["@/data"], [], {}),
        "what is absent or in the workspace": ("read = ['../no', 'build']\nwrite = ['no']", [], [], {}),
        "a link into the workspace": ("read = ['../into']", [], [], {"@/into": "ws/build"}),
        "a link outside": ("read = ['../alias']", ["@/data"], [], {"@/alias": "data"}),
        "a link that a caller can change": ("read = ['door']\nwrite = ['door/sub']\nroots = ['door']", [], [], {}),
        "a link in what is readable": ("read = ['../data', '../data/link']", ["@/cache", "@/data"], [], {}),
        "a link that a gate can change": ("write = ['../cache', '../cache/link']", [], ["@/cache"], {}),
        "the same, to read": ("write = ['../cache']\nread = ['../cache/link']", [], ["@/cache"], {}),
        "a root": ("roots = ['workspace', '../data']", ["@/data"], [], {}),
        "the host's network": ("network = 'host'\nread = ['../data']", ["@/data", "@/run/resolv.conf"], [], {}),
        "write covers read": ("read = ['../cache/sub']\nwrite = ['../cache/sub', '../cache']", [], ["@/cache"], {}),
        "write, by a link outside": ("write = ['../alias']", [], ["@/data"], {"@/alias": "data"}),
        "write, in the workspace": ("write = ['build', 'build/sub', '../cache']", [], ["@/cache", "@/ws/build"], {}),
    },
)
def test_grants(site, text, readable, writable, links):
    site.make(*TREE)
    found = site.told(viewed(site, text, "read-only"))
    assert (found.readable, found.writable) == (tuple(sorted([*TOOLS.readable, *readable])), tuple(writable))
    assert found.links == TOOLS.links | links


def test_a_worktrees_git_folder_is_readable(site):
    own = "@/main/.git/worktrees/ws"
    site.make(f".git = gitdir: {own}", f"{own}/gitdir = @/ws/.git", f"{own}/commondir = ../..")
    assert "@/main/.git" in site.told(viewed(site, "", "read-only").readable)


def test_only_its_exact_name_shows_a_hosts_secret(site):
    site.make(*TREE)
    assert site.told(viewed(site, "read = ['../etc', '../etc/shadow']", "read-only").secrets) == ("@/etc/key",)


@pytest.mark.parametrize(
    "written, of_operator, mode, writable",
    [
        ("read-only", None, "read-only", ["@/ws/build"]),
        (WRITE, None, WRITE, ["@/ws"]),
        (WRITE, None, "scratch", []),
        (WRITE, None, "read-only", []),
        (WRITE, "read-only", "read-only", []),
        ("read-only", WRITE, "read-only", []),
        ("scratch", None, "scratch", []),
    ],
)
def test_writes_in_the_workspace_do_not_survive_a_narrowing(site, written, of_operator, mode, writable):
    site.make("build/")
    policy = site.policy(f"mode = '{written}'\nwrite = ['build']", **({"mode": of_operator} if of_operator else {}))
    assert site.told(make_access(policy, mode, TOOLS).writable) == tuple(writable)
    assert writes_workspace(policy, mode) is bool(writable)


@pytest.mark.parametrize("mode, writes", [("read-only", False), ("scratch", False), (WRITE, True), (DANGER, True)])
def test_a_grant_outside_does_not_write_the_workspace(site, mode, writes):
    assert writes_workspace(site.policy("write = ['../cache']"), mode) is writes


@pytest.mark.parametrize(
    "path, is_shown, is_writable",
    [
        ("/usr/a", True, False),
        ("/w/other", True, True),
        ("/w/ws/a", True, False),
        ("/w/ws/build/a", True, True),
        ("/home", False, False),
    ],
)
def test_the_workspace_keeps_its_mode_below_a_writable_folder(path, is_shown, is_writable):
    found = access(workspace="/w/ws", writable=("/w", "/w/ws/build"))
    assert (found.shows(path), found.can_write(path)) == (is_shown, is_writable)


@pytest.fixture
def guarded(site):
    """The guards under a policy, with few defaults, and with paths as a policy spells them."""
    site.tables["paths"]["protected"] = [".git"]

    def guarded(text, mode=WRITE, caches=(), script=None):
        policy = site.policy(text)
        call = script and admit.admit(policy, Request(script))
        found = site.told(make_guards(policy, make_access(policy, mode, site.at(TOOLS)), call, site.at(caches)))
        return guards(**{name: [path.removeprefix("@/ws/") for path in paths] for name, paths in vars(found).items()})

    return guarded


@table(
    "text, tree, hidden",
    {
        "the defaults": ("", [".env", ".env.example", "sub/.env"], [".env", ".env.example", "sub/.env"]),
        "a folder named .env is no secret": ("", [".env/"], []),
        "its exact name shows a default": ("read = ['.', '.env']", [".env", ".env.local"], [".env.local"]),
        "a link hides its target": ("", [".env -> real", "real"], ["real"]),
        "but not a judge": ("judges = ['real']", [".env -> real", "real"], []),
        "nor a folder that holds one": ("judges = ['t/a']\nhide = ['*.key']", ["a.key -> t", "t/a"], []),
        "a judge may be a secret itself": ("judges = ['.env']", [".env"], [".env"]),
        "globs, and only what exists": ("hide = ['*.key', 'no', 's', 's/a']", ["a.key", "s/a"], ["a.key", "s"]),
        "hide beats read": ("hide = ['a']\nread = ['a']", ["a"], ["a"]),
        "what is not shown needs no hiding": ("hide = ['../a']", ["@/a", "@/state/"], []),
        "the state folder, where it would show": ("read = ['..']", ["@/state/"], ["@/state"]),
        "no state folder yet": ("read = ['..']", [], []),
    },
)
@pytest.mark.parametrize("mode", ["read-only", WRITE])
def test_hidden(site, guarded, text, tree, hidden, mode):
    site.make(*tree)
    assert guarded(text, mode).hidden == hidden


def test_a_folder_that_cannot_be_entered_is_guarded_whole(site, guarded, monkeypatch):
    site.make(".git/", "a/closed/b/c", "l -> a/closed/b")
    lstat = os.lstat

    def refusing(path, **named):
        if str(path).startswith(site.at("@/ws/a/closed") + "/"):
            raise PermissionError(13, "Permission denied", path)
        return lstat(path, **named)

    monkeypatch.setattr(os, "lstat", refusing)
    found = guarded("hide = ['l/c']")
    assert (found.hidden, found.immovable) == (["a/closed"], ["@/ws", "a", "l"])
    found = guarded("protect = ['a/closed/b/c']")
    assert (found.protected, found.absent) == ([".git", "a/closed"], ["gaterunner.toml"])


def test_a_cache_is_hidden_unless_it_is_a_link(site, guarded):
    site.make("a.pyc", "b.pyc -> judge", "judge")
    found = guarded("", "read-only", ("@/ws/a.pyc", "@/ws/b.pyc"))
    assert found == guards(hidden=["a.pyc"], protected=[], absent=[], immovable=[])


def test_nothing_is_guarded_without_a_sandbox(site, guarded):
    site.make(".env")
    assert guarded("", DANGER) == guards(hidden=[], protected=[], absent=[], immovable=[])


@table(
    "text, tree, protected, absent, immovable",
    {
        "one that exists": ("protect = ['a/b/c', 'a/b/c/no']", ["a/b/c/"], ["a/b/c"], [], ["a", "a/b"]),
        "one that is absent": ("protect = ['a/no']", ["a/"], [], ["a/no"], ["a"]),
        "a glob": ("protect = ['*.ini']", ["a.ini", "b.py"], ["a.ini"], [], []),
        "a link, and its target": ("protect = ['l']", ["l -> a/b", "a/b"], ["a/b"], [], ["a", "l"]),
        "a dangling link": ("protect = ['l']", ["l -> no"], [], ["no"], ["l"]),
        "one that could not be written anyway": ("protect = ['../a', '../no']", ["@/a"], [], [], []),
        "a judge": ("judges = ['t']", ["t/"], ["t"], [], []),
        "its exact name frees a judge": ("judges = ['t']\nwrite = ['t']", ["t/"], [], [], []),
        "a parent's name does not": ("judges = ['a/t']\nwrite = ['a']", ["a/t"], ["a/t"], [], ["a"]),
        "protect beats write": ("protect = ['a']\nwrite = ['a']", ["a"], ["a"], [], []),
        "hide beats protect": ("protect = ['a', 'a/no']\nhide = ['a']", ["a/"], [], [], []),
        "the way to a hidden path": ("hide = ['l']", ["l -> a/b", "a/b"], [], [], ["a", "l"]),
        "git's hooks": ("", [".git/config = [core] hooksPath = h", "h/"], ["h"], [], []),
    },
)
def test_protected(site, guarded, text, tree, protected, absent, immovable):
    site.make(".git/", *tree)
    found = guarded(text)
    assert (found.protected, found.absent) == ([".git", *protected], sorted(["gaterunner.toml", *absent]))
    assert found.immovable == ["@/ws", *immovable]


def test_the_running_script_is_protected_and_so_is_the_way_to_it(site, guarded):
    site.make("a.py", "link.py -> a.py")
    found = guarded("", script="link.py")
    assert (found.protected, found.immovable) == (["a.py"], ["@/ws", "link.py"])


def test_freeing_the_git_folder_frees_all_in_it_but_not_hooks_elsewhere(site, guarded):
    site.make(".git/config = [core] hooksPath = h", ".git/hooks/", "h/")
    assert guarded("write = ['.git']").protected == ["h"]


def test_under_a_writable_folder_the_ways_to_secrets_and_the_workspace_cannot_move(site, guarded):
    site.make("@/etc/shadow", "@/python/", "@/install/gaterunner/", "@/home/")
    found = guarded("write = ['..']", "read-only")
    assert found.protected == ["@/install/gaterunner", "@/python"]
    assert found.absent == ["@/home/.config/git/config", "@/home/.gitconfig", "@/state"]
    assert found.immovable == ["@", "@/etc", "@/home", "@/install"]


def test_the_defaults_cover_what_later_runs_unsandboxed(site):
    names = site.told(protected_names(site.policy(), None))
    inside = [".git", "gaterunner.toml", ".venv", ".envrc", ".mcp.json", ".claude", ".codex", ".vscode"]
    own = ["@/install/gaterunner" + part for part in ("", "/data/policy", "/data/probes")]
    assert set(names) >= {*(f"@/ws/{name}" for name in inside), *own, "@/python", "@/state"}


def test_a_python_prefix_that_holds_the_workspace_is_not_protected(site, monkeypatch):
    monkeypatch.setattr("sys.prefix", site.root)
    assert site.root not in protected_names(site.policy(), None)
