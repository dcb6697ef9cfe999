"""The copy of the workspace that is kept between runs, what it borrows, and showing another folder in its place."""

import os
import resource
import subprocess
import sysconfig
import venv

import pytest

from gaterunner.kernel import nofollow
from gaterunner.policy.model import Request
from gaterunner.policy.staging import Staging
from gaterunner.session import builtin, caches
from gaterunner.session.core import Session
from harness import Box, passed, snapshot

SHOW = "find . -path ./gate.sh -o -printf '%p %m %y %l\\n' | sort; find . -type f ! -name gate.sh | sort | xargs -r cat"


@pytest.fixture
def copy(box, runner):
    """Runs a shell command in a copy."""
    box.policy('scratch = "copy"')
    box.write("gate.sh", 'eval "$1"')

    def run(command, staging=None, **request):
        with box.session("scratch", runner, standby=False, record=False) as session:
            return session.run(Request("gate.sh", [command], **request), staging=staging or Staging()).result

    return run


def changes(result):
    return {change.path: change.kind for change in result.changes}


def test_only_what_changed_is_copied_again(box, copy):
    for name in ("same", "edited", "gone", "folder/a", "to-link", "to-folder"):
        box.write(name, "one\n")
    look = "pwd; stat -c '%i %z' same"
    passed(copy("sleep 0.05"))  # a file that was written a moment ago is copied once more
    passed(copy("true"))
    first = passed(copy(look))
    kept = box.write("edited", "two\n").stat()
    os.utime(box.workspace / "edited", ns=(kept.st_atime_ns, 10**18))
    for name in ("gone", "folder/a", "to-link", "to-folder"):
        (box.workspace / name).unlink()
    (box.workspace / "folder").rmdir()
    box.write("folder", "file\n")
    box.write("to-folder/a")
    (box.workspace / "to-link").symlink_to("same")
    assert passed(copy(look)) == first
    assert passed(copy("ls; cat edited folder to-link to-folder/a; stat -c %Y edited")).split() == [
        *("edited", "folder", "gate.sh", "same", "to-folder", "to-link"),
        *("two", "file", "one", "1000000000"),
    ]


@pytest.mark.parametrize(
    "deed",
    [
        "cp -p a/b/file $TMPDIR; echo two > a/b/file; touch -r $TMPDIR/file a/b/file",
        "mkdir new; ln a/b/file new/x; echo two > new/x; rm -r new",
        "mv a/b b; mv c a/b; mv b c; chmod 0 c/file a; chmod 700 .",
        "rm -r a; ln -s c a; mkdir -p c/new/closed; chmod 0 c/new/closed c/new",
    ],
)
def test_nothing_of_one_run_reaches_the_next(box, copy, deed):
    box.write("a/b/file", "one\n")
    box.write("c/file", "three\n")
    clean = passed(copy(f"sleep 0.05; {SHOW}"))
    assert copy(deed).changes
    after = copy(SHOW)
    assert (passed(after), after.changes) == (clean, [])


def test_a_file_that_becomes_hidden_leaves_the_copy(box, copy):
    box.write("secret", "1")
    assert passed(copy("cat secret")) == "1"
    box.policy('scratch = "copy"\nhide = ["secret"]')
    assert passed(copy("ls")) == "gate.sh\n"


def test_a_sparse_file_stays_sparse(box, copy):
    with box.write("disk.img").open("r+b") as file:
        file.seek(1 << 36)
        file.write(b"end")
        file.truncate(1 << 37)
    result = copy(
        "du -k disk.img | cut -f1; stat -c %s disk.img; tail -c +68719476737 disk.img | head -c 3; touch *.img"
    )
    used, size, end = passed(result).split()
    assert (int(used) < 1024, int(size), end, result.changes) == (True, 1 << 37, "end", [])


def test_a_tree_of_any_depth_is_copied_and_surveyed(box, copy):
    fd = os.open(box.workspace, os.O_RDONLY)
    for _ in range(1200):
        os.mkdir("deep", dir_fd=fd)
        fd, above = os.open("deep", os.O_RDONLY, dir_fd=fd), fd
        os.close(above)
    os.mknod("bottom", 0o644, dir_fd=fd)
    os.close(fd)
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, limit[1]))
    try:
        for _ in range(2):
            result = copy("find . -name bottom -printf '%d' -delete")
            assert (passed(result), result.changes_omitted + len(result.changes) > 0) == ("1201", True)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limit)


def test_copying_can_be_cancelled_and_is_taken_up_again(box, runner, monkeypatch):
    from gaterunner.kernel import Cancel

    box.policy('scratch = "copy"')
    box.write("gate.sh", "cat d*/*")
    for number in range(4):
        box.write(f"d{number}/file", "x")
    copy_content = nofollow.copy_content
    with box.session("scratch", runner, standby=False) as session, Cancel() as cancel:
        monkeypatch.setattr(nofollow, "copy_content", lambda *files: (cancel.set(), copy_content(*files)))
        assert session.run(Request("gate.sh"), cancel).result.code == "CANCELLED"
        assert len(list(box.state.rglob("file"))) < 4
        assert passed(session.run(Request("gate.sh")).result) == "xxxx"


def test_the_copies_of_a_workspace_that_is_gone_are_removed(box, copy):
    other = Box(box.root, "other")
    other.policy_file = box.policy_file
    passed(other.run("", name="theirs.sh", mode="scratch"))
    nofollow.remove(str(other.workspace))
    assert list(box.state.glob("warm/**/theirs.sh"))
    passed(copy("true"))
    assert not list(box.state.glob("warm/**/theirs.sh"))


def test_cmake_is_not_given_a_cache_that_names_another_folder(box, copy, runner):
    box.write("build/CMakeCache.txt", f"CMAKE_HOME_DIRECTORY:INTERNAL={box.workspace}\n")
    box.write("data/CMakeCache.txt", "a test's data\n")
    left_out = [] if runner == "landlock" else ["build/CMakeCache.txt"]
    assert passed(copy("ls */*.txt")).split() == [*left_out, "data/CMakeCache.txt"]


def install(box):
    """A .venv with an editable install, and a node_modules with a workspace package."""
    venv.create(box.workspace / ".venv", symlinks=True)
    site = sysconfig.get_path("purelib", "venv", {"base": box.workspace / ".venv"})
    box.write(f"{site}/dependency.py", "VALUE = 'installed'")
    box.write(f"{site}/project.pth", f"{box.workspace}/src\n")
    box.write("src/project.py", "VALUE = 'main'")
    box.write("node_modules/pad/index.js", "pad\n")
    box.write("node_modules/.cache/planted")
    box.write("packages/lib/index.js", "main\n")
    box.write("packages/lib/node_modules/nested/index.js", "nested\n")
    box.write("node_modules/@app/other/index.js")
    (box.workspace / "node_modules/@app/lib").symlink_to("../../packages/lib")
    box.write(".gitignore", ".venv\nnode_modules\nignored\n")


USE = (
    "python3 -c 'import dependency, project; print(dependency.VALUE, project.VALUE)'; .venv/bin/python3 -c ''"
    " && cat node_modules/{pad,@app/lib}/index.js packages/lib/node_modules/nested/index.js"
)
SPOIL = "for file in node_modules/pad/new.js .venv/pyvenv.cfg; do (echo spoilt > $file) 2>/dev/null; done; "


def test_a_copy_borrows_dependencies_read_only_and_tools_can_write_their_own_folders(box, copy):
    install(box)
    before = snapshot(box.workspace)
    for _ in range(2):
        result = copy(
            f"{SPOIL}mkdir node_modules/.cache node_modules/.vite && echo copy > packages/lib/index.js && {USE}"
        )
        assert passed(result).split() == ["installed", "main", "pad", "copy", "nested"]
        assert changes(result) == {"packages/lib/index.js": "modified"}
    assert snapshot(box.workspace) == before
    assert not list(box.state.rglob("dependency.py"))


def test_on_bwrap_a_tool_may_write_inside_a_borrowed_package(box):
    install(box)
    box.policy('scratch = "copy"')
    before = snapshot(box.workspace / "node_modules")
    script = "cd node_modules/pad; cat index.js; ls; echo new > index.js && touch state && cat index.js"
    for _ in range(2):
        result = box.run(script, name="gate.sh", mode="scratch", runner="bwrap")
        assert (passed(result).split(), result.changes) == (["pad", "index.js", "new"], [])
    assert snapshot(box.workspace / "node_modules") == before


def test_a_listed_folder_is_read_where_it_is(box, copy):
    for name in ("data/a/file", "data/node_modules/file", "data/secret", "plain/file", box.outside / "real/file"):
        box.write(name, "1")
    (box.workspace / "link").symlink_to(box.outside / "real")
    box.policy('scratch = "copy"\nborrow = ["data/", "data/a", "link", "absent"]\nhide = ["data/secret"]')
    before = snapshot(box.workspace)
    result = copy("cat data/{a,node_modules}/file; cat data/secret link/file; echo 2 > plain/file")
    assert (passed(result), changes(result)) == ("11", {"plain/file": "modified"})
    assert [path.parent.name for path in box.state.rglob("file")] == ["plain"]
    read_only = "data is borrowed, so gates only read it; take it out of the policy's `borrow`"
    for write in ("echo 2 > data/a/file", "touch data/new", 'python3 -c \'open("data/new", "w")\''):
        assert copy(write).hints == [read_only, *result.hints]
    assert copy("cat data/absent").hints == result.hints
    assert snapshot(box.workspace) == before
    assert copy("test -e plain", Staging(left_out=("plain",))).status == "failed"
    box.policy('scratch = "copy"')
    assert changes(copy("touch data/new")) == {"data/new": "added"}
    assert snapshot(box.workspace) == before


def test_a_gate_that_cannot_find_a_borrowed_folders_files_is_told_so(box, copy, runner):
    box.write("data/file")
    box.policy('scratch = "copy"\nborrow = ["data"]')
    result = copy("find data -type f")
    is_told = any("a borrowed folder is a link (data)" in hint for hint in result.hints)
    assert (passed(result), is_told) == (("", True) if runner == "landlock" else ("data/file\n", False))


def test_a_listed_folder_that_holds_a_tracked_file_or_a_script_is_copied(box, copy, cli):
    box.write("tracked/.gitkeep")
    box.commit()
    box.write("scripts/other.sh")
    box.policy('scratch = "copy"\nborrow = ["tracked", "scripts"]\n[gates.other]\nscript = "scripts/other.sh"')
    result = copy("touch {tracked,scripts}/new")
    assert (changes(result), result.hints) == ({"tracked/new": "added", "scripts/new": "added"}, [])
    said = cli("explain").out
    assert "'tracked': it holds a file that git tracks" in said and "'scripts': it holds a gate's script" in said


def test_a_listed_folder_that_holds_an_output_is_copied(box, runner):
    box.write("data/file", "1")
    box.write("gate.sh", "mkdir -p data/out; cat data/file >> data/out/sum; cat data/out/sum")
    box.policy('mode = "scratch"\nborrow = ["data"]\n[gates.g]\nscript = "gate.sh"\noutputs = ["data/out"]')
    with box.runner(runner=runner) as gates:
        assert [passed(gates.run(gate="g")) for _ in range(2)] == ["1", "11"]


@pytest.fixture
def worktree(box, define, cli):
    install(box)
    define(one=('eval "$1"', "allow_args = ['.*']"), two=("true", "mode = 'scratch'"))
    box.write("gaterunner.toml", "mode = 'scratch'\n" + (box.workspace / "gaterunner.toml").read_text())
    box.commit()
    assert cli("trust", "--yes").status == 0
    box.git("worktree", "add", "-q", box.root / "tree")
    tree = Box(box.root, "tree")
    tree.write("src/project.py", "VALUE = 'own'")
    tree.write("packages/lib/index.js", "own\n")
    return tree


@pytest.mark.parametrize("linked", [False, True])
def test_a_worktree_borrows_from_the_main_checkout_and_tests_its_own_source(box, worktree, runner, linked):
    for name in [".venv", "node_modules", "packages/lib/node_modules"] if linked else []:
        (worktree.workspace / name).symlink_to(box.workspace / name)
    before = snapshot(box.workspace), snapshot(worktree.workspace)
    with worktree.runner(runner=runner) as gates:
        for mode in ("read-only", "scratch"):
            result = gates.run(gate="one", argv=[SPOIL + USE], mode=mode)
            assert passed(result).split() == ["installed", "own", "pad", "own", "nested"], result.stderr.text
            can_write = gates.run(gate="one", argv=["mkdir node_modules/.cache && touch new"], mode=mode)
            assert (can_write.status == "passed") == (mode == "scratch")
        assert gates.run(gate="one", argv=[f"cat {box.workspace}/src/project.py"]).status == "failed"
    assert (snapshot(box.workspace), snapshot(worktree.workspace)) == before


FINDER = """
import importlib.util, sys
MAPPING = {{'renamed': '{0}/lib/module.py'}}
class Finder:
    @staticmethod
    def find_spec(name, *_):
        return importlib.util.spec_from_file_location(name, MAPPING[name]) if name in MAPPING else None
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("mode", ["read-only", "scratch", "workspace-write"])
def test_an_editable_install_leads_to_the_worktree_and_displaces_no_dependency(box, worktree, runner, mode):
    (site,) = box.workspace.glob(".venv/lib/*/site-packages")
    box.write(site / "__editable___finder.py", FINDER.format(box.workspace))
    box.write(site / "finder.pth", "import __editable___finder\n")
    box.write(site / "sitecustomize.py", "print('customized')")
    for checkout, name in ((box, "main"), (worktree, "own")):
        checkout.write("lib/module.py", f"VALUE = '{name}'")
    box.write("src/deleted.py")
    worktree.write("src/dependency.py", "VALUE = 'planted'")
    policy = f"mode = 'workspace-write'\nread = ['{box.workspace}']\n"
    worktree.policy(policy)  # the main checkout is in view, as it is where it lies below /usr
    (worktree.workspace / ".venv").symlink_to(box.workspace / ".venv")
    source = "import dependency as a, project as b, renamed as c; print(a.VALUE, b.VALUE, c.VALUE); import deleted"
    result = worktree.run(source, mode=mode, runner=runner)
    assert result.stdout.text.split()[-3:] == ["installed", "own", "own"], result.stderr.text
    assert "No module named 'deleted'" in result.stderr.text
    # Debian's Python has a sitecustomize of its own, which comes first with or without us.
    bare = subprocess.check_output([box.workspace / ".venv/bin/python", "-c", ""], text=True)
    assert ("customized" in result.stdout.text) == ("customized" in bare)


def test_a_link_to_any_other_folder_lends_nothing(box, worktree, runner):
    secret = box.write(box.outside / "node_modules/secret", "secret")
    (worktree.workspace / "node_modules").symlink_to(secret.parent)
    (worktree.workspace / ".venv").symlink_to(box.workspace / "src")
    with worktree.runner(runner=runner) as gates:
        assert gates.run(gate="one", argv=["cat node_modules/secret .venv/project.py"]).stdout.text == ""


@pytest.fixture
def from_source(box, define, runner):
    """Runs a gate on `outside/source`. The workspace's own script would fail."""
    define(one=("exit 9", "allow_args = ['.*']"))
    box.write(box.outside / "source/gates/one.sh", 'eval "$1"')
    with box.session(runner=runner) as own, Session(builtin.on_copies(own.policy), record=False) as session:
        with caches.isolated(own.policy, None) as scope:
            staging = Staging(source=str(box.outside / "source"), caches=scope)
            yield lambda command: session.run(Request(gate="one", argv=[command]), staging=staging).result
        assert not list(box.state.glob("warm/**/one.sh"))


def test_a_source_stands_for_the_workspace_and_borrows_its_dependencies(box, from_source):
    install(box)
    box.write("ignored")
    source = box.outside / "source"
    box.write(source / "src/project.py", "VALUE = 'source'")
    box.write(source / "packages/lib/index.js", "source\n")
    box.write(source / "node_modules/pad/index.js", "the candidate's own\n")
    box.write(source / ".env", "hidden")
    os.utime(box.write(source / "old"), (5, 5))
    assert passed(from_source(USE)).split() == ["installed", "source", "pad", "source", "nested"]
    real = "$(dirname $(realpath node_modules/pad))"
    looks = f"cat .env ignored {box.workspace}/ignored {real}/.cache/planted 2>&1 | wc -l; stat -c %Y old"
    assert passed(from_source(looks)) == "4\n5\n"


def test_no_path_variable_or_mount_tells_one_source_run_from_another(box, from_source):
    # The run's own folder has a random name, and mounts have numbers, which say nothing of the run.
    look = "pwd; echo $0; env | sort; cut -d' ' -f4,5 /proc/self/mountinfo"
    printed = []
    for content in ("assert f() == 1", "assert f() == 2"):
        box.write(box.outside / "source/test.py", content)
        printed.append(passed(from_source(f"({look}) | sed 's/gate-[a-z0-9]*/RUN/g'")))
    assert printed[0] == printed[1]
    assert str(box.outside) not in printed[0]


def test_a_hostile_source_leads_nowhere(box, from_source):
    install(box)
    victim = box.write(box.outside / "victim/lib/file", "real")
    source = box.outside / "source"
    (source / "packages").symlink_to(victim.parent.parent)
    (source / ".venv").symlink_to(victim.parent)
    os.mkfifo(source / "fifo")
    before = snapshot(victim.parent.parent)
    assert passed(from_source("cat packages/lib/file .venv/file 2>/dev/null; ls")).split() == [
        "gates",
        "node_modules",
        "packages",
    ]
    assert snapshot(victim.parent.parent) == before


@pytest.mark.parametrize("mode", ["read-only", "scratch", "workspace-write"])
@pytest.mark.parametrize("version", [2, 4])
def test_git_is_content_with_a_tracked_file_that_is_hidden(box, runner, mode, version):
    box.write(".env", "TOKEN=1")
    box.write("gate.sh", "cat .env; git diff --exit-code --stat && git status --porcelain")
    box.write("file")
    box.commit()
    box.git("update-index", "--index-version", version)
    box.write(".env", "TOKEN=secret")
    box.write("new")
    index = (box.workspace / ".git/index").read_bytes()
    with box.runner(mode, runner) as gates:
        result = gates.run("gate.sh")
    assert (box.workspace / ".git/index").read_bytes() == index
    if runner == "bwrap" or mode == "scratch":  # in place, Landlock can give git no other index
        assert passed(result) == "?? new\n"
