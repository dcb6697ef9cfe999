"""Add `connect` and `private` to a sandbox's spec.

The launcher does the work: `listeners.py` makes the sockets that a gate connects to, and on Landlock
`broker/loopback.py` and `broker/shm.py` stand in for the namespaces that bwrap would give.
"""

from __future__ import annotations

from gaterunner.kernel.launcher.messages import LoopbackSpec, SandboxSpec
from gaterunner.policy.access import Access
from gaterunner.policy.network import listeners
from gaterunner.util import paths

from .landlock import RESOLVE_UNIX, WRITE
from .strategy import ABI_TCP, ABI_UDP, Strategy

_TCP_RIGHTS, _UDP_RIGHTS = 0b0011, 0b1100  # Landlock's, to bind and to connect


def add_to(spec: SandboxSpec, strategy: Strategy, access: Access, *, abi: int, own: str, holding: set[str]) -> None:
    """Add what the filter's conditions, `holding`, say that the broker is to give."""
    if "loopback" in holding:
        _add_loopback(spec, strategy, abi, own)
    if "shm" in holding:
        _add_shm(spec, access, own)
    # On Landlock without a broker there are no listeners, and the filter denies the gate every IP socket.
    if access.connect and (strategy.runner == "bwrap" or "loopback" in holding):
        _add_connect(spec, access, own)


def _add_loopback(spec: SandboxSpec, strategy: Strategy, abi: int, own: str) -> None:
    assert spec["landlock"] and spec["broker"]
    loopback: LoopbackSpec = {"unix_connect": "own", "folder": own}
    if strategy.unix_sockets:
        # Below ABI 4 a gate has Unix sockets only by the gap `host-sockets`, so the broker may connect to any.
        loopback["unix_connect"] = "kernel" if abi >= ABI_TCP else "any"
    spec["broker"]["loopback"] = loopback
    rights_since = {ABI_TCP: _TCP_RIGHTS, ABI_UDP: _UDP_RIGHTS}
    spec["landlock"]["denied_ports"] = sum(rights for since, rights in rights_since.items() if abi >= since)


def _add_shm(spec: SandboxSpec, access: Access, own: str) -> None:
    assert spec["landlock"] and spec["broker"]
    folder = own + "/shm"
    spec["folders"].append(folder)
    spec["landlock"]["paths"].append((folder, WRITE & spec["landlock"]["handled"], True))
    spec["broker"]["writable"] = [*spec["broker"]["writable"], folder]
    shown = (own, access.workspace, *access.readable, *spec["broker"]["writable"])
    spec["broker"]["shm"] = {"folder": folder, "granted": [path for path in shown if paths.within(path, "/dev/shm")]}


def _add_connect(spec: SandboxSpec, access: Access, own: str) -> None:
    places = listeners(access.connect)
    routes = {name: paths.Route(place) for name, place in places.items() if isinstance(place, str)}
    spec["connect"] = {"places": places | {name: route.real for name, route in routes.items()}, "folder": own}
    if not spec["bwrap"]:
        return
    argv = spec["bwrap"]["argv"]
    end = argv.index("--remount-ro") if "--remount-ro" in argv else len(argv)
    argv[end:end] = _mount_points(list(routes.values()), access)
    if rules := spec["landlock"]:  # the monitor makes these sockets, so to Landlock they are a stranger's
        rules["file_rights"] |= RESOLVE_UNIX
        rules["paths"] += [(route.real, RESOLVE_UNIX & rules["handled"], False) for route in routes.values()]


def _mount_points(routes: list[paths.Route], access: Access) -> list[str]:
    """Return bwrap's arguments for a file at each socket's path, and for the links that lead there.

    Where the gate sees the host's own folder, these exist already, and nothing may be made in it.
    """
    made = {route.real: ["--ro-bind", "/dev/null"] for route in routes}
    made |= {link: ["--symlink", target] for route in routes for link, target in route.links.items()}
    wanted = [path for path in sorted(made) if not access.shows(path) and path not in access.links]
    return [word for path in wanted for word in (*made[path], path)]
