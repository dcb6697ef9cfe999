"""Receipts: signed statements that a policy's gates gave these verdicts on a tree with this content.

Importing this package loads neither trio nor cryptography.
"""

from .shelf import store
from .tree import fingerprint
from .witness import witnessed

__all__ = ["fingerprint", "store", "witnessed"]
