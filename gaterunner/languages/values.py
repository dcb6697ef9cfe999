"""Choose values that cannot be foreseen, and put them in place of literals."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable
from random import Random
from typing import Any

from .syntax import Edit, Node, end, parts, start

_NUMBER = re.compile(r"(0x[\da-f]+|0o[0-7]+|0b[01]+|[\d.]+(?:e[-+]?\d+)?)([a-z]\w*)?")
# Adding to a number above this may be lost in rounding, or overflow.
LARGE = 10**12


def number(random: Random) -> int:
    return random.randrange(100_000, 1_000_000)


def word(random: Random) -> str:
    """Return random letters that serve as text or as a name. With no vowel, they spell no keyword."""
    return "".join(random.choices("bcdfghjklmnpqrstvwxz", k=random.randint(7, 10)))


def fill(template: str, random: Random, **names: str) -> str:
    """Return the template with its `names`, and with two numbers for $a and $b, the smaller first."""
    a = number(random)
    return string.Template(template).substitute(names, a=a, b=a + number(random))


def distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))


def leaves(node: Node, rules: dict[str, Any]) -> list[Node]:
    """Return the literals in an expression, any one of which changes its value by changing."""
    kind, children = node.kind(), parts(node)
    if kind in rules["strings"] or kind in rules.get("constants", ()):
        return [node]
    if kind in rules["numbers"]:
        return [node] if read_number(node.text()) else []
    if kind in rules["pairs"] or (kind.startswith("unary_") and node.text()[0] in "-&"):
        return leaves(children[-1], rules)
    if kind in rules["containers"] and not any(child.kind() in rules.get("spreads", ()) for child in children):
        return [leaf for child in children for leaf in leaves(child, rules)]
    return []


def alter_one(node: Node, rules: dict[str, Any], random: Random) -> list[Edit]:
    """Return an edit that gives an expression another value, or none if it has no literal to alter."""
    found = leaves(node, rules)
    varied = [leaf for leaf in found if leaf.kind() not in rules.get("constants", ())]
    return [alter(random.choice(varied or found), rules, random)] if found else []


def alter(leaf: Node, rules: dict[str, Any], random: Random) -> Edit:
    """Return an edit that gives a literal another value."""
    text = leaf.text()
    if quote := re.match(r"""\w*#*('''|\"\"\"|['"`])""", text):
        at, added = start(leaf) + quote.end(), word(random)
        return Edit(at, at, added, (text, quote[0] + added + text[quote.end() :]))
    new = _other_number(text, rules, random)
    return Edit(start(leaf), end(leaf), new, (text, new))


def _other_number(text: str, rules: dict[str, Any], random: Random) -> str:
    if not (read := read_number(text)):
        # A truth value becomes a number too, since a flaky test could come up with the other one.
        return str(number(random))
    old, suffix = read
    if isinstance(old, int) and rules.get("sized"):
        return f"{_same_size(old, random)}{suffix}"
    # The new number is far enough off for any sensible tolerance, whether that is absolute or relative.
    return f"{old * 3 + number(random) if old < LARGE else type(old)(number(random))}{suffix}"


def read_number(text: str) -> tuple[int | float, str] | None:
    """Return a number's value, and the suffix that gives its type."""
    match = _NUMBER.fullmatch(text.lower().replace("_", "")) if len(text) < 100 else None
    if not match:
        return None
    digits, suffix = match[1], match[2] or ""
    try:
        is_float = not digits.startswith("0x") and ("." in digits or "e" in digits)
        return (float(digits) if is_float else int(digits, 0)), suffix
    except ValueError:
        return None


def _same_size(old: int, random: Random) -> int:
    """Return another number that fits each integer type, signed or not, that `old` fits."""
    bits = next((bits for bits in (7, 8, 15, 16, 31, 32) if old < 1 << bits), 32)
    return (old + random.randrange(1, 1 << bits)) % (1 << bits)
