"""Check that the policy, the judges and the installed dependencies are as approved."""

from __future__ import annotations

from gaterunner.util import text
from gaterunner.vet.context import Context
from gaterunner.vet.findings import Kind
from gaterunner.vet.verdict import Finding

NAME = "judges"
KINDS = (Kind.JUDGE_CHANGED, Kind.ENVIRONMENT_CHANGED)


def run(context: Context) -> None:
    change = context.change
    remedy, name = change.approved.remedy, change.policy_file
    if name in change.judges:
        finding = changed_policy(name, remedy)
        context.add(finding._replace(line=change.first_line(name), diff=change.diff([name])))
    elif change.approved.has_edited_policy:  # it lies outside the tree, or git ignores it
        context.add(changed_policy(name, remedy))
    for path in change.judges:
        if path != name and path not in change.changed_keys:  # the check of settings names those keys
            message = f"{path} decides verdicts, and was {change.how(path)}{remedy}"
            diff = change.diff([path])
            context.find("review", Kind.JUDGE_CHANGED, message, path=path, line=change.first_line(path), diff=diff)
    for finding in context.dependencies.findings():
        context.add(finding)
    if bytecode := context.workspace.lasting_bytecode:
        message = f"Python would run {text.listed(bytecode, 3)} in place of the source, and no gate did; delete it"
        context.find("review", Kind.ENVIRONMENT_CHANGED, message, path=bytecode[0])


def changed_policy(name: str, remedy: str) -> Finding:
    message = text.line(f"the policy, {name}, is not the approved one{remedy}")
    return Finding(Kind.JUDGE_CHANGED, "review", message, path=text.line(name))
