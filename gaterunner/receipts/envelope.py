"""The DSSE envelope: a payload, and signatures over it and its type."""

from __future__ import annotations

import base64
import json
from dataclasses import dataclass
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from gaterunner.util import paths, text

from . import keys

PAYLOAD_TYPE = "application/vnd.in-toto+json"
MAX_BYTES = 4 << 20  # room for the gates of the largest policy that loads
_MAX_SIGNATURES = 16  # each costs a pass over the payload


class Malformed(Exception):
    """A file is not a receipt that this release reads; the text says why."""


@dataclass(frozen=True)
class Envelope:
    payload: bytes
    signatures: list[tuple[object, bytes]]  # each with its key's id

    def is_signed_by(self, key: Ed25519PublicKey) -> bool:
        """Return whether this key signed it. A signature may lack the key's id, and is then tried with any key."""
        for key_id, signature in self.signatures:
            if key_id in (None, "", keys.identity(key)):
                try:
                    key.verify(signature, _signed_bytes(self.payload))
                except InvalidSignature:
                    continue
                return True
        return False


def _signed_bytes(payload: bytes) -> bytes:
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def seal(statement: dict[str, Any], key: Ed25519PrivateKey) -> dict[str, Any]:
    payload = json.dumps(statement, separators=(",", ":")).encode()
    signature = base64.b64encode(key.sign(_signed_bytes(payload))).decode()
    return {
        "payloadType": PAYLOAD_TYPE,
        "payload": base64.b64encode(payload).decode(),
        "signatures": [{"keyid": keys.identity(key.public_key()), "sig": signature}],
    }


def read(path: str) -> Envelope:
    """Read a receipt, without checking its signature. Raises Malformed and OSError."""
    with open(paths.open_regular(path), "rb") as file:
        source = file.read(MAX_BYTES + 1)
    if len(source) > MAX_BYTES:
        raise Malformed(f"it is larger than {text.size(MAX_BYTES)}")
    match parse_json(source, "it"):
        case {"payloadType": str(kind), "payload": str(payload), "signatures": list(signatures)}:
            if kind != PAYLOAD_TYPE:
                raise Malformed(f"its payloadType is {text.quoted(kind)}, not {PAYLOAD_TYPE}")
            if len(signatures) > _MAX_SIGNATURES:
                raise Malformed(f"it has more than {_MAX_SIGNATURES} signatures")
            return Envelope(_decoded(payload, "payload"), [_signature(each) for each in signatures])
    raise Malformed("it is not a DSSE envelope, with payloadType, payload and signatures")


def parse_json(source: bytes, what: str) -> Any:
    try:
        return json.loads(source)  # which reads past a BOM
    except (ValueError, RecursionError):
        raise Malformed(f"{what} is not JSON") from None


def _signature(given: object) -> tuple[object, bytes]:
    if not (isinstance(given, dict) and isinstance(given.get("sig"), str)):
        raise Malformed("a signature has no sig")
    return given.get("keyid"), _decoded(given["sig"], "sig")


def _decoded(encoded: str, field: str) -> bytes:
    """Decode either of DSSE's alphabets strictly. Stray characters and spare bits could hide an edit."""
    standard = encoded.replace("-", "+").replace("_", "/").rstrip("=")
    try:
        decoded = base64.b64decode(standard + "==")
        if base64.b64encode(decoded).decode().rstrip("=") == standard:
            return decoded
    except ValueError:
        pass
    raise Malformed(f"its {field} is not base64")
