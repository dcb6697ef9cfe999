"""The Ed25519 key that signs receipts. It lies in the state folder, which no confined gate sees."""

from __future__ import annotations

import fcntl
import json
import os
from hashlib import sha256

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from gaterunner.util import paths, state

_MAX_BYTES = 1 << 14  # a key takes about 120


class BadKey(Exception):
    """A key cannot be used; the text says why."""


def _path(state_folder: str) -> str:
    return os.path.join(state_folder, "keys", "receipts.pem")


def _read(path: str) -> bytes:
    try:
        with open(paths.open_regular(path), "rb") as file:
            return file.read(_MAX_BYTES).removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise BadKey(f"the key {path} cannot be read: {error.strerror}") from None


def existing(state_folder: str) -> Ed25519PrivateKey | None:
    """Return the key, if there is one. A damaged one is never replaced, since earlier receipts need it."""
    path = _path(state_folder)
    if not os.path.lexists(path):
        return None
    try:
        key = serialization.load_pem_private_key(_read(path), None)
        if isinstance(key, Ed25519PrivateKey):
            return key
    except (ValueError, TypeError, UnsupportedAlgorithm):
        pass
    raise BadKey(f"{path} is not an Ed25519 private key; restore it, or move it away to have a new one made")


def obtain(state_folder: str) -> Ed25519PrivateKey:
    """Return the key, made on first use. Processes that race all get the same one."""
    if key := existing(state_folder):
        return key
    try:
        folder = os.open(state.make(state_folder, "keys"), os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if not (key := existing(state_folder)):
                key = Ed25519PrivateKey.generate()
                form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
                state.write(_path(state_folder), key.private_bytes(*form))
                os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise BadKey(f"the key {_path(state_folder)} could not be made: {error.strerror}") from None
    return key


def own_public(state_folder: str) -> Ed25519PublicKey | None:
    key = existing(state_folder)
    return key.public_key() if key else None


def read_public(path: str) -> Ed25519PublicKey:
    try:
        key = serialization.load_pem_public_key(_read(path))
        if isinstance(key, Ed25519PublicKey):
            return key
    except (ValueError, UnsupportedAlgorithm):
        pass
    raise BadKey(f"{path} is not an Ed25519 public key in PEM; `gaterunner key` prints one where receipts are made")


def pem(key: Ed25519PublicKey) -> str:
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


def identity(key: Ed25519PublicKey) -> str:
    """Return the id that securesystemslib derives, so that in-toto's tools pair the key with its signatures."""
    described = {"keytype": "ed25519", "keyval": {"public": key.public_bytes_raw().hex()}, "scheme": "ed25519"}
    return sha256(json.dumps(described, separators=(",", ":")).encode()).hexdigest()
