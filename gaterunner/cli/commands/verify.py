"""`gaterunner verify`."""

from __future__ import annotations

import argparse

from gaterunner.cli import FINDING, OK, options
from gaterunner.errors import PolicyError, Refusal
from gaterunner.ledger import chain
from gaterunner.ledger.store import AFRESH, LedgerError
from gaterunner.policy import load, pins, workspace, worktrees
from gaterunner.policy.model import Policy
from gaterunner.receipts import keys, store
from gaterunner.receipts.verify import verify
from gaterunner.util import state
from gaterunner.util.text import line

_MOST_SHOWN = 20  # problems of one kind; a ledger can have one for each row


def main(words: list[str]) -> int:
    parser = options.parser("verify")
    parser.add_argument("receipt", metavar="RECEIPT", nargs="?", help="without one, the ledger's chain is checked")
    parser.add_argument("--key", metavar="PEM", help="a file with the signer's public key; default: this machine's")
    parser.add_argument(
        "--strict", action="store_true", help="the judges must have been pinned, and no approved test changed"
    )
    parser.add_argument("--vetted", action="store_true", help="the receipt must be of an accepted vet")
    chosen = parser.parse_args(words)
    # An unset shell variable must not turn the question into an easier one.
    if "" in (chosen.receipt, chosen.key):
        parser.error("a file's name is empty")
    if chosen.receipt is None and (chosen.key or chosen.strict or chosen.vetted):
        parser.error("--key, --strict and --vetted are for a receipt; name one")
    try:
        return _receipt(chosen) if chosen.receipt else _ledger(chosen.json)
    except keys.BadKey as error:
        raise Refusal("BAD_KEY", str(error)) from None
    except LedgerError as error:
        raise Refusal("BAD_LEDGER", str(error)) from None


def _receipt(chosen: argparse.Namespace) -> int:
    outcome = verify(
        chosen.receipt,
        state.locate(),
        lambda signed: _policy(chosen, signed),
        key_file=chosen.key,
        strict=chosen.strict,
        vetted=chosen.vetted,
    )
    failed, said = outcome.failed, outcome.statement
    if chosen.json:
        answer = {"ok": not failed, "failed": failed, "checked": list(outcome.conditions)}
        options.print_json(answer | {"notes": outcome.notes, "changed_tests": outcome.changed_tests, "statement": said})
    else:
        rows = [f"{name}: {problem}" for name, problems in failed.items() for problem in _first(problems)]
        rows += [f"note: {note}" for note in outcome.notes]
        if said and not failed:
            passed, pinned = len(said["predicate"]["gates"]), said["predicate"]["judges_pinned"]
            rows.append(f"ok: {_count(passed, 'gate')} passed on this tree; judges {'' if pinned else 'not '}pinned")
        else:
            rows.append(f"not ok: {', '.join(failed)}")
        print(*map(line, rows), sep="\n")
    return FINDING if failed else OK


def _policy(chosen: argparse.Namespace, signed: str) -> Policy:
    """Return the policy to compare with. A clone has no pin, so its policy must be the signed one."""
    try:
        return options.policy(chosen)
    except PolicyError as error:
        folder = workspace.find(chosen.workspace, state.locate())
        is_held = pins.exists(state.locate(), folder) or worktrees.Homes(state.locate()).claims(folder)
        if error.code != "POLICY_UNTRUSTED" or is_held:
            raise
        overrides = load.options(chosen.mode, chosen.runner, chosen.accept_gap)
        written = load.parse(folder, state.locate(), options.from_shell(chosen.policy), overrides)
        if pins.policy_digest(written) != signed:
            raise PolicyError(error.code, f"the gates ran under another policy than {written.file}") from None
        return written._replace(accept_gaps=tuple(chosen.accept_gap))


def _ledger(as_json: bool) -> int:
    folder = state.locate()
    anchors = store.anchors(folder)  # first, so that no receipt is newer than the rows
    found = chain.audit(folder, anchors)
    if as_json:
        options.print_json({"ok": not found.problems, "anchors": len(anchors), **vars(found)})
    else:
        counts = f"{_count(found.rows, 'row')}, anchored by {_count(len(anchors), 'receipt')}"
        broken = f"not ok: the ledger is not as it was written; {AFRESH}"
        last = broken if found.problems else f"ok: the ledger is whole: {counts}"
        print(*map(line, _first(found.problems)), last, sep="\n")
    return FINDING if found.problems else OK


def _first(problems: list[str]) -> list[str]:
    if len(problems) <= _MOST_SHOWN:
        return problems
    return [*problems[:_MOST_SHOWN], f"and {len(problems) - _MOST_SHOWN} more, which --json lists"]


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"
