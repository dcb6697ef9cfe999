"""Check that the policy, the judges and the dependencies are as approved. If not, no gate's word means anything."""

from __future__ import annotations

from gaterunner.errors import PolicyError
from gaterunner.policy import load, pins
from gaterunner.util import paths, text
from gaterunner.vet.approved_tree import ApprovedTree
from gaterunner.vet.change import Change
from gaterunner.vet.context import Context
from gaterunner.vet.findings import Kind
from gaterunner.vet.verdict import Finding

NAME = "judges"
KINDS = (Kind.JUDGE_CHANGED, Kind.ENVIRONMENT_CHANGED)

_REMEDY = "only the operator can approve that, with `gaterunner trust`"
_MOST_JUDGES = 20


def run(context: Context) -> None:
    for finding in changed_judges(context.change.approved, context.change) + context.dependencies.findings():
        context.add(finding)


def changed_policy(name: str, diff: str | None = None) -> Finding:
    message = text.line(f"the policy, {name}, is not the approved one; {_REMEDY}")
    return Finding(Kind.JUDGE_CHANGED, "review", message, path=text.line(name), command="gaterunner trust", diff=diff)


def changed_judges(approved: ApprovedTree, change: Change) -> list[Finding]:
    policy = approved.policy
    name = paths.shown(policy.file, policy.workspace)
    findings = []
    if name in change.paths and not _means_the_same(approved, change.read(change.new, name)):
        findings.append(changed_policy(name, change.diff([name])))
    for path in [path for path in change.judges if path != name][:_MOST_JUDGES]:
        message = text.line(f"{path} decides verdicts, and was {change.how(path)}; {_REMEDY}")
        findings.append(Finding(Kind.JUDGE_CHANGED, "review", message, path=text.line(path), diff=change.diff([path])))
    return findings


def _means_the_same(approved: ApprovedTree, source: bytes) -> bool:
    """Comments and order do not count, as for a pin."""
    policy = approved.policy
    try:
        edited = policy._replace(given=load.validate(policy.file, source))
    except PolicyError:
        return False
    return pins.policy_digest(edited) == pins.policy_digest(policy)
