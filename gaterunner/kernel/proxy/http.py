"""Serve one request to the port that HTTP_PROXY names.

`CONNECT name:443` opens a tunnel, whose bytes are not looked at. `GET http://name/path`, or any other method, is
sent on with its Host header set to the name that was checked. A connection carries one such request, written
afresh by h11, so that a second one cannot ride behind it to somewhere else.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Collection
from http import HTTPStatus

import h11
import trio

from gaterunner.policy import network
from gaterunner.policy.network import Target

from . import dial, relay, upstream
from .messages import Event
from .relay import Socket

Headers = list[tuple[bytes, bytes]]
_READ_BYTES = 1 << 18
_LONGEST_HEAD = 1 << 16
_PATIENCE_S = 60  # for the head of a request, and for an upstream proxy to open a tunnel
_LINGER_S = 2
# These concern one connection, and so do not pass a proxy.
_OWN_HEADERS = {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te", b"upgrade"}
_FRAMING_HEADERS = {b"content-length", b"transfer-encoding"}
_URL = re.compile(r"(?i:http)://(?P<authority>[^/?#]*)(?P<rest>[/?][^#]*)?")


class _Peer:
    """A socket, and the state of the HTTP that is spoken on it."""

    def __init__(self, connection: Socket, our_role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.socket = connection
        self.http = h11.Connection(our_role, max_incomplete_event_size=_LONGEST_HEAD)
        self._was_reset = False  # Linux reports a reset once. If a send gets it, a read gets a clean end

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            data = await self.socket.recv(_READ_BYTES)
            if self._was_reset and not data:
                raise ConnectionResetError
            self.http.receive_data(data)
        return event

    async def send(self, event: h11.Event) -> None:
        try:
            await relay.send_all(self.socket, self.http.send(event) or b"")
        except ConnectionResetError:
            self._was_reset = True
            raise

    def unread(self) -> bytes:
        """Return the bytes that came after the last event."""
        return self.http.trailing_data[0]


async def serve(
    connection: Socket, entries: Collection[str], report: Callable[[Event], None], on_gate_end: Callable[[], None]
) -> None:
    """Serve a connection's one request. Raises OSError if the gate goes away."""
    gate = _Peer(connection, h11.SERVER)
    try:
        with trio.move_on_after(_PATIENCE_S) as waiting:
            request = await gate.receive()
        if not waiting.cancelled_caught and isinstance(request, h11.Request):
            await _serve_request(gate, request, entries, report, on_gate_end)
        else:
            relay.finish(connection)
    except h11.ProtocolError:
        await _refuse(gate, HTTPStatus.BAD_REQUEST, "this is an HTTP proxy, and that was not a valid request")
    except dial.Failed as failure:
        event = failure.event
        report(event)
        if event.kind == "unreachable":
            await _refuse(gate, HTTPStatus.BAD_GATEWAY, f"{event.target} cannot be reached: {event.reason}")
        elif event.kind == "address":
            await _refuse(gate, HTTPStatus.FORBIDDEN, f"{event.target} resolves to {event.reason}")
        else:
            await _refuse(gate, HTTPStatus.FORBIDDEN, f"`connect` in the policy does not list {event.target}")


async def _serve_request(
    gate: _Peer,
    request: h11.Request,
    entries: Collection[str],
    report: Callable[[Event], None],
    on_gate_end: Callable[[], None],
) -> None:
    is_tunnel = request.method == b"CONNECT"
    try:
        target, path = (network.target(request.target.decode()), "") if is_tunnel else _split_url(request.target)
    except ValueError as error:
        await _refuse(gate, HTTPStatus.FORBIDDEN, f"that destination is not allowed: {error}")
        return
    if not network.allows(entries, target):
        raise dial.Failed(Event("unlisted", str(target)))
    connection, proxy = await _open(target, "https" if is_tunnel else "http", entries)
    with connection:
        service = _Peer(connection, h11.CLIENT)
        if is_tunnel and proxy:
            await _ask_for_tunnel(service, target, proxy)
        report(Event("reached", str(target)))
        if is_tunnel:
            await _tunnel(gate, service, on_gate_end)
        else:
            await _forward(gate, service, _rewritten(request, target, path, proxy), target, on_gate_end)


def _split_url(url: bytes) -> tuple[Target, str]:
    """Return a URL's target and its path. Raises ValueError."""
    if not (parts := _URL.fullmatch(url.decode())):
        raise ValueError("ask for a full http:// URL, or use CONNECT")
    authority = parts["authority"]
    has_port = ":" in authority and not authority.endswith("]")
    path = parts["rest"] or ""
    return network.target(authority if has_port else f"{authority}:80"), path if path[:1] == "/" else f"/{path}"


async def _open(target: Target, scheme: str, entries: Collection[str]) -> tuple[Socket, upstream.Upstream | None]:
    """Connect to the target, or to the operator's proxy, which is then returned too."""
    try:
        proxy = upstream.choose(target, scheme, os.environ)
    except OSError as error:
        raise dial.unreachable(target, str(error)) from None
    if not proxy:
        return await dial.checked(target, entries), None
    try:
        return await dial.first(await dial.resolve(proxy.host), proxy.port), proxy
    except OSError as error:
        raise dial.unreachable(target, f"gaterunner's own proxy does not answer ({dial.cause(error)})") from None


async def _ask_for_tunnel(service: _Peer, target: Target, proxy: upstream.Upstream) -> None:
    authority = str(target).encode()
    answer: object = None
    with contextlib.suppress(OSError, h11.ProtocolError), trio.move_on_after(_PATIENCE_S):
        await service.send(
            h11.Request(method=b"CONNECT", target=authority, headers=[(b"Host", authority), *proxy.headers])
        )
        await service.send(h11.EndOfMessage())
        while isinstance(answer := await service.receive(), h11.InformationalResponse):
            pass
    if not isinstance(answer, h11.Response):
        raise dial.unreachable(target, "gaterunner's own proxy gave no answer")
    if answer.status_code >= HTTPStatus.MULTIPLE_CHOICES:
        raise dial.unreachable(target, f"gaterunner's own proxy answered {answer.status_code}")


async def _tunnel(gate: _Peer, service: _Peer, on_gate_end: Callable[[], None]) -> None:
    await relay.send_all(gate.socket, b"HTTP/1.1 200 Connection established\r\n\r\n" + service.unread())
    await relay.send_all(service.socket, gate.unread())
    await relay.both_ways(gate.socket, service.socket, on_gate_end)


def _end_to_end(message: h11.Request | h11.Response | h11.InformationalResponse, *also_dropped: bytes) -> Headers:
    """Return the headers that pass a proxy. Those that `Connection` names do not (RFC 9110, section 7.6.1)."""
    named = b",".join(value for name, value in message.headers if name == b"connection")
    dropped = _OWN_HEADERS.union(also_dropped, {name.strip() for name in named.lower().split(b",")} - _FRAMING_HEADERS)
    if b"transfer-encoding" in dict(message.headers):
        dropped.add(b"content-length")  # with both, two programs may disagree on where the message ends
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]


def _rewritten(request: h11.Request, target: Target, path: str, proxy: upstream.Upstream | None) -> h11.Request:
    authority = str(target).removesuffix(":80")
    headers = [(b"Host", authority.encode()), *_end_to_end(request, b"host"), (b"Connection", b"close")]
    if proxy:
        return h11.Request(method=request.method, target=f"http://{authority}{path}", headers=headers + proxy.headers)
    return h11.Request(method=request.method, target=path, headers=headers)


async def _forward(
    gate: _Peer, service: _Peer, request: h11.Request, target: Target, on_gate_end: Callable[[], None]
) -> None:
    """Send the body up while the answer comes down, as a server may answer early or ask for the body first."""
    await service.send(request)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_upload, gate, service, on_gate_end)
        try:
            await _download(service, gate)
        except (OSError, h11.ProtocolError):
            if gate.http.our_state is not h11.SEND_RESPONSE:  # part of the answer has gone, so a reset must follow
                await relay.flush(gate.socket)
                nursery.cancel_scope.cancel()
                return
            await _send_error(gate, HTTPStatus.BAD_GATEWAY, f"{target} did not answer in HTTP")
        nursery.cancel_scope.deadline = trio.current_time() + _LINGER_S  # see `_discard_input`


async def _upload(gate: _Peer, service: _Peer, on_gate_end: Callable[[], None]) -> None:
    with contextlib.suppress(OSError, h11.ProtocolError):
        while isinstance(event := await gate.receive(), h11.Data):
            await service.send(event)
        await service.send(h11.EndOfMessage())
    await _discard_input(gate)
    relay.finish(service.socket)
    on_gate_end()


async def _download(service: _Peer, gate: _Peer) -> None:
    """Pass the answer on as this connection's last. h11 frames it anew, so an HTTP/1.0 client gets no chunks."""
    is_old_client = gate.http.their_http_version == b"1.0"  # it knows no interim answers and no trailers
    while isinstance(head := await service.receive(), h11.InformationalResponse):
        if not is_old_client:
            await gate.send(
                h11.InformationalResponse(status_code=head.status_code, reason=head.reason, headers=_end_to_end(head))
            )
    if not isinstance(head, h11.Response):
        raise ConnectionAbortedError
    headers = [*_end_to_end(head), (b"Connection", b"close")]
    await gate.send(h11.Response(status_code=head.status_code, reason=head.reason, headers=headers))
    while isinstance(event := await service.receive(), h11.Data):
        await gate.send(event)
    await gate.send(event if isinstance(event, h11.EndOfMessage) and not is_old_client else h11.EndOfMessage())
    relay.finish(gate.socket)


async def _send_error(gate: _Peer, status: HTTPStatus, why: str) -> None:
    body = f"gaterunner: {why}\n".encode()
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
    with contextlib.suppress(OSError):
        await relay.send_all(gate.socket, f"{head}Connection: close\r\n\r\n".encode() + body)
    relay.finish(gate.socket)


async def _refuse(gate: _Peer, status: HTTPStatus, why: str) -> None:
    await _send_error(gate, status, why)
    with trio.move_on_after(_LINGER_S):
        await _discard_input(gate)


async def _discard_input(gate: _Peer) -> None:
    """Wait for the gate to close first. To close with input unread is a reset, which can cost it our answer."""
    with contextlib.suppress(OSError):
        while await gate.socket.recv(_READ_BYTES):
            pass
