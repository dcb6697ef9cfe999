"""`vet` says whether a change should be accepted.

A gate's exit status is no answer, because the caller wrote the code that exits. So `vet` compares the change
with what the operator approved, and runs the gates on trees that it puts together itself::

    vetter.py            takes one change through the checks
    pipeline.py          lists the checks, which are in checks/
    context.py           holds what the checks share
    findings.py          lists every kind of finding; verdict.py has the public values, and render.py prints them
    approved_tree.py     loads what is approved: the tree of the pin, or of a commit
    approved_results.py  finds and remembers what the gates say of that tree
    change.py            says how the changed tree differs from it
    excuses.py           decides which failures `may_fail` excuses
    runs/                runs the gates on any tree
    workspace.py         takes the workspace as the change, and signs the verdict
    candidates/          takes branches and patches as changes, on this machine or on a cluster
"""
