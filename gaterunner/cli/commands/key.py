"""`gaterunner key`."""

from __future__ import annotations

from gaterunner.cli import OK, options
from gaterunner.errors import Refusal
from gaterunner.receipts import keys
from gaterunner.util import state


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
