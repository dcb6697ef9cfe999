"""Hints for refused connections, each with the `connect` line that would allow it.

The proxy knows what it refused. Any other connection fails inside the sandbox, unseen, so its destination is read
from the gate's output, by the patterns in policy/connections.toml.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence

from gaterunner.errors import Refusal
from gaterunner.policy import grants, network, network_addresses
from gaterunner.policy.plan import Plan
from gaterunner.util import tables, text

_MOST = 8  # destinations in one hint
_METADATA_NAMES = re.compile(r"(metadata|instance-data)(\..*)?")
_ENGINE_PORTS = (2375, 2376)  # Docker's
# Whoever reaches a container engine, the service manager, the desktop or a key agent acts as the operator, or as root.
_POWERFUL_SOCKETS = re.compile(
    r"docker|containerd|podman|crio|cri-o|buildkit|lxd|incus|libvirt|colima|balena|k3s|kubelet|snapd"
    r"|systemd|dbus|/bus$|x11-unix|wayland|tmux|gpg-agent|keyring|ssh"
)


def may_propose(entry: str) -> bool:
    """Return whether a hint may offer this entry. A gate chooses what it is refused, and a hint is easily pasted."""
    if network.is_socket(entry):
        return not _POWERFUL_SOCKETS.search(entry.lower())
    wanted = network.target(entry)
    if wanted.port in _ENGINE_PORTS:
        return False
    if network.is_address(wanted.host):
        return network_addresses.kind(wanted.host) not in (network_addresses.METADATA, network_addresses.RESERVED)
    return not _METADATA_NAMES.fullmatch(wanted.host)


def refused(destinations: list[str], plan: Plan) -> list[str]:
    """The hints for destinations that `connect` does not list. Each is spelled as an entry."""
    offered = [entry for entry in destinations if may_propose(entry)]
    withheld = [entry for entry in destinations if entry not in offered]
    hints = []
    if offered:
        hints.append(f"the gate may not connect to {text.listed(offered)} outside its sandbox{remedy(offered, plan)}")
    if withheld:
        hints.append(
            f"the gate may not connect to {text.listed(withheld)}; that could give it the host's credentials or "
            "control of the host, so run what needs it outside gaterunner"
        )
    return hints


def remedy(entries: list[str], plan: Plan) -> str:
    """The end of a hint: the line to add, and where. Empty if it is not one to propose."""
    if not all(map(may_propose, entries)):
        return ""
    try:
        network.check(entries, grants.untrusted(plan.policy))
    except Refusal:
        return "; a socket can be allowed only if it lies outside the folders that a caller can write"
    gate = plan.call.gate
    place = f"under [gates.{_key(gate.name)}]" if gate else "in the policy"
    already = gate.connect if gate else plan.policy.connect
    return text.line(f"; connect = {json.dumps([*already, *entries], ensure_ascii=False)} {place} would allow it")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else f'"{name}"'


def from_output(lines: Sequence[str], plan: Plan, seen: Sequence[str] = ()) -> list[str]:
    """The hints for the connections that these lines say have failed. The host is not asked what exists there.

    `seen` are the addresses that the broker refused. They count only if the output names none, as a test that
    waits for its own server is refused too.
    """
    entries = plan.access.connect
    proxy = network.proxy_url(entries)
    unlisted, unproxied = [], []
    for entry in destinations(lines) or _refused_by_the_broker(lines, seen):
        if network.listener(entry) == network.PROXY and network.allows(entries, network.target(entry)):
            unproxied.append(entry)
        elif not _is_reachable(entry, plan):
            unlisted.append(entry)
    hints = refused(unlisted[:_MOST], plan)
    if unproxied:
        hints.append(
            f"{text.listed(unproxied[:_MOST])} can be reached only through the proxy, as the gate has no DNS and no "
            f"route; point the tool at $HTTPS_PROXY ({proxy}), which it seems to ignore"
        )
    return hints


def _refused_by_the_broker(lines: Sequence[str], seen: Sequence[str]) -> list[str]:
    if not _failures(lines):
        return []
    return list(dict.fromkeys(filter(None, map(_as_entry, seen))))


def _is_reachable(entry: str, plan: Plan) -> bool:
    """Whether the sandbox lets the gate connect there, so that it failed for some other reason."""
    if plan.access.network == "host" and not network.is_socket(entry):
        return True
    if network.is_socket(entry) and re.match(r"/run/gate/|/.*/gate-[0-9a-f]{12}/", entry):  # in the run's own folder
        return True
    place = entry if network.is_socket(entry) else network.target(entry).port
    is_local = network.listener(entry) != network.PROXY
    return is_local and place in network.listeners(plan.access.connect).values()


def _failures(lines: Sequence[str]) -> list[str]:
    return list(filter(re.compile(tables.load("connections")["failure"]).search, lines))


def destinations(lines: Sequence[str]) -> list[str]:
    """Where the failed connections in these lines were going, spelled as entries."""
    table = tables.load("connections")
    if failures := _failures(lines):
        failures += filter(re.compile(table["quoted_call"]).search, lines)
    groups = table["groups"]
    forms = [form.replace("{host}", groups["host"]).replace("{port}", groups["port"]) for form in table["forms"]]
    found = []
    for line in failures:
        named = (_as_entry(_spelled(match.groupdict())) for form in forms if (match := re.search(form, line)))
        if entry := next(filter(None, named), None):
            found.append(entry)
    return list(dict.fromkeys(found))


def _spelled(parts: dict[str, str | None]) -> str:
    if path := parts.get("path"):
        return os.path.normpath(path.removesuffix("."))
    host = str(parts["host"]).strip("[]")
    port = parts.get("port") or (80 if parts.get("scheme") == "http" else 443)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _as_entry(spelled: str) -> str | None:
    """None if no entry could name it. Each loopback address becomes "localhost"."""
    try:
        entry = network.normalise(spelled)
    except ValueError:
        return None
    listener = network.listener(entry)
    return entry if listener == network.PROXY else listener
