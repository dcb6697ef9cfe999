import pytest
from unit.sites import access, table

from gaterunner.kernel.sandbox import bwrap

TMPFS = f"--size {1000 + (1 << 20)} --perms 1777 --tmpfs"


def render(access, layout="direct", keeps_venv=False):
    return bwrap.render("/bin/bwrap", access, layout, "/own", keeps_venv)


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
    "access, layout, keeps_venv, mounts, read_only, writable",
    {
        "workspace-write": (access("workspace-write"), "direct", False, "--bind /ws /ws", [], ["/ws"]),
        "a writable folder in it": (
            access(writable=("/ws/out",)),
            "direct",
            False,
            "--ro-bind /ws /ws --bind /ws/out /ws/out",
            ["/ws"],
            ["/ws/out"],
        ),
        "an overlay": (
            access("scratch"),
            "overlay",
            False,
            "--overlay-src /ws --overlay /own/work /own/overlay /ws",
            [],
            [],
        ),
        "a copy": (access("scratch"), "copy", False, "--bind /own/work /ws", [], ["/ws"]),
        "a copy that borrows .venv": (
            access("scratch"),
            "copy",
            True,
            "--bind /own/work /ws --ro-bind /ws/.venv /ws/.venv",
            ["/ws/.venv"],
            ["/ws"],
        ),
    },
)
def test_the_workspace(access, layout, keeps_venv, mounts, read_only, writable):
    found = render(access, layout, keeps_venv)
    assert " ".join(found["argv"]).endswith(f"--tmpfs /var/tmp {mounts} --remount-ro /dev --remount-ro /")
    assert (found["read_only"], found["writable"]) == (["/usr", *read_only], writable)
    assert ("/ws" in found["private"]) == (layout == "overlay")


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
