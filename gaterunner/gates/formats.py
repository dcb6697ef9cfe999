"""A Report for a terminal, as JUnit XML and as Markdown. In each, what a gate printed stays text."""

from __future__ import annotations

import re
from collections import Counter

from gaterunner.result import Result, headline
from gaterunner.util import text

from .report import Report

_JUNIT_TAGS = {"failed": "failure", "stopped": "failure", "refused": "error", "error": "error"}


def summary(report: Report) -> str:
    counts: Counter[str] = Counter(result.status for result in report.gates.values())
    counts["skipped"] = len(report.skipped)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items() if count)
    return f"{'ok' if report.ok else 'not ok'}: {tally}"


def printed(result: Result) -> list[str]:
    """A gate's output, set off so that none of its lines can pass for one of ours."""
    rows = [row for stream in (result.stdout, result.stderr) for row in text.plain(stream.text).splitlines()]
    return [f"  | {row}".rstrip() for row in rows] + [f"  {row}" for row in _advice(result)]


def _advice(result: Result) -> list[str]:
    rows = [text.line(f"hint: {hint}") for hint in result.hints]
    spilled = result.stdout.spill or result.stderr.spill
    return rows + [f"all of the output: gaterunner output {result.run_id}"] * bool(spilled)


def terminal(report: Report) -> str:
    """The failures in full, then a line for each gate: the end is what stays on the screen."""
    rows = []
    for name, command in report.repeat.items():
        result = report.gates[name]
        rows += [f"{name} {result.status}", *printed(result), f"  repeat it: {command}", ""]
    outcomes = _outcomes(report)
    width = max(map(len, outcomes))
    rows += [f"{name:{width}}  {outcome}" for name, outcome in outcomes.items()]
    return "\n".join([*rows, *(text.line(f"note: {note}") for note in _notes(report)), summary(report)])


def _notes(report: Report) -> list[str]:
    return report.notes + report.cautions()


def _outcomes(report: Report) -> dict[str, str]:
    ran = {name: headline(result) for name, result in report.gates.items()}
    return ran | {name: text.line(f"skipped: {reason}") for name, reason in report.skipped.items()}


def junit(report: Report) -> str:
    from xml.etree import ElementTree as xml

    tags = [_JUNIT_TAGS.get(result.status) for result in report.gates.values()]
    totals = {
        "name": "gaterunner",
        "tests": str(len(report.gates) + len(report.skipped)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error")),
        "skipped": str(len(report.skipped)),
        "time": f"{sum(result.duration_s for result in report.gates.values()):.3f}",
    }
    root = xml.Element("testsuites", totals)
    suite = xml.SubElement(root, "testsuite", totals)
    for name, result in report.gates.items():
        case = xml.SubElement(suite, "testcase", classname="gaterunner", name=name, time=f"{result.duration_s:.3f}")
        if tag := _JUNIT_TAGS.get(result.status):
            problem = xml.SubElement(case, tag, message=headline(result), type=result.code or result.status)
            problem.text = "\n".join([*printed(result), f"repeat it: {report.repeat[name]}"])
        elif result.hints:
            properties = xml.SubElement(case, "properties")
            for hint in result.hints:
                xml.SubElement(properties, "property", name="hint", value=text.line(hint))
        for tag, stream in (("system-out", result.stdout), ("system-err", result.stderr)):
            if stream.text:
                xml.SubElement(case, tag).text = text.plain(stream.text)
    for name, reason in report.skipped.items():
        case = xml.SubElement(suite, "testcase", classname="gaterunner", name=name, time="0")
        xml.SubElement(case, "skipped", message=text.line(reason))
    xml.indent(root)
    # Some CI systems publish the file that such a marker names.
    body = xml.tostring(root, encoding="unicode").replace("[[ATTACHMENT|", "[[ATTACHMENT\\|")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'


def markdown(report: Report) -> str:
    rows = [f"## gaterunner check: {summary(report)}", "", "| gate | verdict |", "|---|---|"]
    rows += [f"| {_inline(name)} | {_inline(outcome)} |" for name, outcome in _outcomes(report).items()]
    for note in _notes(report):
        rows += ["", f"Note: {_inline(note)}"]
    for name, command in report.repeat.items():
        result = report.gates[name]
        rows += ["", f"### {_inline(name)} {result.status}"]
        for block in (result.stdout.text, result.stderr.text, "\n".join(_advice(result))):
            rows += ["", _fenced(block, "text")] if block else []
        rows += ["", "Repeat it:", "", _fenced(command, "sh")]
    return "\n".join(rows) + "\n"


def _inline(words: str) -> str:
    """Character references mean nothing to Markdown, or to its tables."""
    special = r"[\\`*\[\]<>&|~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(special, lambda match: f"&#{ord(match[0])};", text.line(words))


def _fenced(block: str, language: str) -> str:
    block = text.plain(block).rstrip("\r\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block))])
    return f"{fence}{language}\n{block}\n{fence}"
