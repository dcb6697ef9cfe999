"""What the commands that run several gates share: their words, their progress, and an empty selection."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from gaterunner.gates.check import Progress, Report, check
from gaterunner.gates.selection import NothingSelected
from gaterunner.session.core import Session
from gaterunner.trees.tree import fingerprint
from gaterunner.util.text import line, quoted
from gaterunner.vet.approved_caches import approved_caches

from . import USAGE, options, progress
from .signals import run_async

T = TypeVar("T")


def jobs(word: str) -> int:
    if not (re.fullmatch(r"\d{1,9}", word) and int(word)):
        raise argparse.ArgumentTypeError(f"{quoted(word)} is not a whole number above 0")
    return int(word)


def parse(command: str, words: list[str], own: dict[str, dict[str, Any]] | None = None) -> argparse.Namespace:
    parser = options.parser(command, own)
    parser.add_argument("gates", metavar="GATE", nargs="*", help="default: every gate that is not manual")
    parser.add_argument("-j", "--jobs", metavar="N", type=jobs, help="gates at a time; default: one for each core")
    return parser.parse_intermixed_args(words)


def watched(chosen: argparse.Namespace, work: Callable[[Progress | None], Awaitable[T]]) -> T:
    """Run `work` with progress on a terminal. Exits 2 if it selects nothing, and 128+N after signal N."""
    try:
        with progress.shown(not chosen.json) as shown:
            return run_async(work, shown)
    except NothingSelected as refusal:
        raise SystemExit(nothing_selected(refusal, chosen.json)) from None


def nothing_selected(refusal: NothingSelected, as_json: bool) -> int:
    if as_json:
        answer = {"ok": False, "code": refusal.code, "message": refusal.message}
        options.print_json({**answer, "gates": {}, "skipped": refusal.skipped})
    print(line(f"gaterunner: {refusal.message}"), file=sys.stderr)
    return USAGE


def checked(session: Session, chosen: argparse.Namespace, **selectors: Any) -> Report:
    tree = fingerprint(session)
    return watched(chosen, lambda shown: run_check(session, chosen, tree, shown, selectors))


def judged(session: Session, chosen: argparse.Namespace) -> Report:
    """Run a check whose verdict someone will rely on. It does not use the caches that a caller's runs have written."""
    tree = fingerprint(session)

    async def work(shown: Progress | None) -> Report:
        async with approved_caches(session.policy) as staging:
            return await run_check(session, chosen, tree, shown, {"staging": staging})

    return watched(chosen, work)


async def run_check(
    session: Session, chosen: argparse.Namespace, tree: str | None, shown: Progress | None, selectors: dict[str, Any]
) -> Report:
    return await check(session, chosen.gates, jobs=chosen.jobs, tree=tree, progress=shown, **selectors)
