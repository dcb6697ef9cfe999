"""A Report as JUnit XML, within Jenkins' junit-10 schema, which is the strictest in common use.

A gate whose report names its tests is a suite, with a case for each. Any other gate is one case in the suite
"gaterunner". The schema allows no `skipped` on <testsuites>, and properties only on a suite, so hints go there.
"""

from __future__ import annotations

from xml.etree import ElementTree as xml

from gaterunner.result import Result, headline
from gaterunner.testresults.model import Case
from gaterunner.util import text

from .formats import printed
from .report import Report

_TAGS = {"failed": "failure", "stopped": "failure", "refused": "error", "error": "error"}


def render(report: Report) -> str:
    root = xml.Element("testsuites", name="gaterunner")
    gates = xml.Element("testsuite", name="gaterunner")
    for name, result in report.gates.items():
        cases = report.cases.get(name, [])
        if cases:
            root.append(_tests(name, result, cases))
        # A gate can fail though none of its tests did, such as by a time-out, or by too little coverage.
        is_explained = result.status == "failed" and any(case.status == "failed" for case in cases)
        if not cases or not (result.status == "passed" or is_explained):
            gates.append(_gate(name, result, report.repeat.get(name)))
    for name, reason in report.skipped.items():
        case = xml.SubElement(gates, "testcase", classname="gaterunner", name=name, time="0")
        xml.SubElement(case, "skipped", message=text.line(reason))
    if len(gates):
        root.insert(0, gates)
        _count(gates, sum(result.duration_s for name, result in report.gates.items() if not report.cases.get(name)))
    if len(root) and (hints := report.cautions()):
        root[0].insert(0, properties := xml.Element("properties"))
        properties.extend([xml.Element("property", name="hint", value=text.line(hint)) for hint in hints])
    _count(root, sum(result.duration_s for result in report.gates.values()))
    del root.attrib["skipped"]
    xml.indent(root)
    # Some CI systems publish the file that such a marker names.
    body = xml.tostring(root, encoding="unicode").replace("[[ATTACHMENT|", "[[ATTACHMENT\\|")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'


def _gate(name: str, result: Result, repeat: str | None) -> xml.Element:
    case = xml.Element("testcase", classname="gaterunner", name=name, time=f"{result.duration_s:.3f}")
    if tag := _TAGS.get(result.status):
        problem = xml.SubElement(case, tag, message=headline(result), type=result.code or result.status)
        problem.text = "\n".join([*printed(result), f"repeat it: {repeat}"])
    _add_output(case, result)
    return case


def _tests(gate: str, result: Result, cases: list[Case]) -> xml.Element:
    suite = xml.Element("testsuite", name=gate)
    for case in cases:
        element = xml.SubElement(suite, "testcase", classname=gate, name=case.id, time=f"{case.duration_s:.3f}")
        message = case.message or case.status
        if case.status == "failed":
            tag = "error" if case.is_suite_error else "failure"
            place = ":".join(str(part) for part in (case.failure_file, case.failure_line) if part)
            xml.SubElement(element, tag, message=message.partition("\n")[0]).text = f"{message}\n{place}".strip()
        elif case.status != "passed":
            xml.SubElement(element, "skipped", type=case.status, message=message)
    _add_output(suite, result)
    _count(suite, result.duration_s)
    return suite


def _add_output(element: xml.Element, result: Result) -> None:
    for tag, stream in (("system-out", result.stdout), ("system-err", result.stderr)):
        if stream.text:
            xml.SubElement(element, tag).text = text.plain(stream.text)


def _count(element: xml.Element, seconds: float) -> None:
    for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        element.set(total, str(sum(1 for _ in element.iter(tag))))
    element.set("time", f"{seconds:.3f}")
