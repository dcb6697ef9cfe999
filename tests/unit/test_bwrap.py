import pytest
from unit.sites import access, table

from gaterunner.kernel.sandbox import bwrap
from gaterunner.kernel.sandbox.places import Places

TMPFS = f"--size {1000 + (1 << 20)} --perms 1777 --tmpfs"


def render(access, layout="direct", **places):
    return bwrap.render("/bin/bwrap", access, layout, "/own", Places(**places))


def test_the_whole_of_a_read_only_sandbox(site):
    argv = f"""
        /bin/bwrap --unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-net
        --cap-drop ALL --as-pid-1 --die-with-parent --new-session
        --symlink usr/bin /bin
        --dev /dev --dir /dev/empty
        {TMPFS} /dev/shm
        --proc /proc
        {TMPFS} /run
        {TMPFS} /tmp
        --ro-bind /usr /usr
        {TMPFS} /var/tmp
        --ro-bind /ws /ws
        --remount-ro /dev --remount-ro /
    """
    assert render(access(links={"/bin": "usr/bin"}, secrets=("/usr/key",))) == {
        "argv": argv.split(),
        "unshared": ["mnt", "pid", "ipc", "uts", "net"],
        "binds": {"/usr": "/usr", "/ws": "/ws"},
        "read_only": ["/usr", "/ws"],
        "writable": [],
        "private": ["/", "/proc", "/tmp", "/var/tmp", "/dev/shm", "/run"],
        "devices": site.tables["paths"]["devices"],
        "blank": "/dev/empty",
        "hidden": ["/usr/key"],
    }


@table(
    "access, layout, places, mounts, read_only, writable",
    {
        "workspace-write": (access("workspace-write"), "direct", {}, "--bind /ws /ws", [], ["/ws"]),
        "a writable folder in it": (
            access(writable=("/ws/out",)),
            "direct",
            {},
            "--ro-bind /ws /ws --bind /ws/out /ws/out",
            ["/ws"],
            ["/ws/out"],
        ),
        "an overlay": (
            access("scratch"),
            "overlay",
            {},
            "--overlay-src /ws --overlay /own/work /own/overlay /ws",
            [],
            [],
        ),
        "a copy": (access("scratch"), "copy", {"copy": "/c"}, "--bind /c /ws", [], ["/ws"]),
        "a read-only copy": (access(), "copy", {"copy": "/c"}, "--ro-bind /c /ws", ["/ws"], []),
        "another index for git": (
            access(),
            "direct",
            {"git_index": ("/i", "/ws/.git/index")},
            "--ro-bind /ws /ws --ro-bind /i /ws/.git/index",
            ["/ws", "/ws/.git/index"],
            [],
        ),
        "a copy that borrows .venv": (
            access("scratch"),
            "copy",
            {"copy": "/c", "borrowed": ("/ws/.venv",)},
            "--bind /c /ws --ro-bind /ws/.venv /ws/.venv",
            ["/ws/.venv"],
            ["/ws"],
        ),
    },
)
def test_the_workspace(access, layout, places, mounts, read_only, writable):
    found = render(access, layout, **places)
    assert " ".join(found["argv"]).endswith(f"--tmpfs /var/tmp {mounts} --remount-ro /dev --remount-ro /")
    assert (found["read_only"], found["writable"]) == (["/usr", *read_only], writable)
    assert ("/ws" in found["private"]) == (layout == "overlay")


def test_a_cache_and_borrowed_packages_are_mounted_in_the_private_run():
    found = render(access("scratch"), "copy", copy="/c", cache="/k", borrowed=("/ws/a/node_modules",))
    mounts = "--tmpfs /run --ro-bind /ws/a/node_modules /run/borrowed/a/node_modules --bind /k /run/cache"
    assert mounts in " ".join(found["argv"])
    assert found["writable"] == ["/run/cache", "/ws"]


def test_a_workspace_in_tmp_is_mounted_over_the_private_tmp():
    assert "--tmpfs /tmp --ro-bind /tmp/ws /tmp/ws" in " ".join(render(access(workspace="/tmp/ws"))["argv"])


def test_the_hosts_network_is_all_that_it_shares():
    found = render(access(network="host"))
    assert found["unshared"] == ["mnt", "pid", "ipc", "uts"] and "--unshare-net" not in found["argv"]


@pytest.mark.parametrize("path, flag", [("/dev/kvm", "--dev-bind"), ("/dev/shm/a", "--bind"), ("/devel", "--bind")])
def test_only_a_grant_in_dev_brings_devices(path, flag):
    assert f" {flag} {path} {path} " in " ".join(render(access(writable=(path,)))["argv"])


def test_a_grant_replaces_a_private_folder():
    granted = access(workspace="/run", readable=("/var/tmp",), writable=("/tmp", "/dev"))
    found = render(granted)
    assert bwrap.own_tmpfs(granted) == ["/dev/shm"]
    assert found["private"] == ["/", "/proc", "/dev/shm"]
    assert (found["argv"].count("--tmpfs"), found["argv"].count("--remount-ro")) == (1, 1)


COPY = {"copy": "/copy", "borrowed": ("/ws/data", "/ws/node_modules")}


@table(
    "fields, places, hidden, found",
    {
        "two in one folder": ({}, {}, ["/ws/a", "/ws/b"], {"/ws": ["a", "b"]}),
        "the folders above too": ({}, {}, ["/ws/a/b/c"], {"/ws": [], "/ws/a": [], "/ws/a/b": ["c"]}),
        "not one that the gate writes": ({"writable": ("/ws/a",)}, {}, ["/ws/a/b"], {"/ws": []}),
        "not an overlay": ({"mode": "scratch"}, {}, ["/ws/a"], {}),
        "not a copy": ({}, COPY, ["/ws/a", "/ws/node_modules/a"], {}),
        "but what it borrows": ({"mode": "scratch"}, COPY, ["/ws/data/a"], {"/ws/data": ["a"]}),
        "outside, only the parent": ({}, {}, ["/usr/a/b", "/unseen/a"], {"/usr/a": ["b"]}),
        "never the root": ({"readable": ("/",)}, {}, ["/a"], {}),
    },
)
def test_which_folders_are_frozen(fields, places, hidden, found):
    frozen = bwrap.frozen(access()._replace(**fields), Places(**places), hidden)
    assert list(frozen.items()) == list(found.items())


def test_only_a_scratch_copy_can_write_its_borrowed_packages():
    scratch, lent = access(mode="scratch"), ["/main/.venv", "/main/node_modules"]
    assert bwrap.layered(scratch, Places(**COPY), lent) == {
        "/run/borrowed/node_modules": "/run/layers/1",
        "/main/node_modules": "/run/layers/3",
    }
    assert bwrap.layered(scratch, Places(), lent) == bwrap.layered(access(), Places(**COPY), lent) == {}
    assert bwrap.layered(scratch._replace(writable=("/run",)), Places(**COPY), lent) == {}
