"""`gaterunner key`."""

from __future__ import annotations

from .. import state
from ..errors import Refusal
from ..receipts import keys
from . import OK, options


def main(words: list[str]) -> int:
    chosen = options.parser("key").parse_args(words)
    try:
        key = keys.obtain(state.locate()).public_key()
    except keys.BadKey as error:
        raise Refusal("BAD_KEY", str(error)) from None
    if chosen.json:
        options.print_json({"keyid": keys.identity(key), "pem": keys.pem(key)})
    else:
        print(keys.pem(key), end="")
    return OK
