"""The proxy that the operator's environment names. It resolves names itself, so their addresses go unchecked."""

from __future__ import annotations

import base64
import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes, urlsplit

from gaterunner.policy import network, network_addresses
from gaterunner.policy.network import Target


@dataclass(frozen=True)
class Upstream:
    host: str
    port: int
    headers: list[tuple[bytes, bytes]]  # its login, if it has one


def choose(target: Target, scheme: str, environ: Mapping[str, str]) -> Upstream | None:
    """Return the proxy for "http" or "https" to this target, or None to dial it directly.

    Raises OSError for a proxy that cannot be used: going round it would be against the operator's wish.
    """
    url = _setting(f"{scheme}_proxy", environ) or _setting("all_proxy", environ)
    exceptions = _setting("no_proxy", environ).lower().replace(",", " ").split()
    if not url or _is_loopback(target.host) or any(_covers(exception, target) for exception in exceptions):
        return None
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        port = parts.port or 80
    except ValueError:
        parts = None
    if not (parts and parts.scheme == "http" and parts.hostname):  # the URL is not shown: it may hold a password
        raise OSError(f"gaterunner's own {scheme.upper()}_PROXY or ALL_PROXY is not of the form http://HOST:PORT")
    headers = []
    if parts.username is not None:
        login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(login)))
    return Upstream(parts.hostname, port, headers)


def _setting(name: str, environ: Mapping[str, str]) -> str:
    return (environ.get(name) or environ.get(name.upper(), "")).strip()


def _is_loopback(host: str) -> bool:
    """Whether a host means this machine. A proxy on another machine would take it for its own."""
    if network.is_address(host):
        return network_addresses.kind(host) == network_addresses.LOOPBACK
    return host == "localhost" or host.endswith(".localhost")


def _covers(exception: str, target: Target) -> bool:
    """Whether one item of NO_PROXY does: "*", a name and all below it, an address or a range, or one with a port."""
    if exception == "*":
        return True
    host = exception.removesuffix(f":{target.port}")
    if not network.is_address(target.host):
        return f".{target.host}".endswith("." + host.lstrip("*."))
    try:
        return ipaddress.ip_address(target.host) in ipaddress.ip_network(host.strip("[]"), strict=False)
    except ValueError:
        return False
