"""`vet`: should this change be accepted?

A gate's exit status is no answer, because the caller wrote the code that exits. So `vet` compares the change
with what the operator approved, and runs the gates on trees that it puts together itself::

    approved.py    what is approved: the tree of the pin, or of a commit (commits.py)
    change.py      how the changed tree differs from that (support.py)
    executor.py       runs gates on any tree (stage.py, repository.py)
    before.py      what the gates say of the approved tree, found once
    steps/         the five steps, in the order in which core.py takes them
    twins/         reads and alters tests, for step 4
    workspace.py   the workspace as the change (checkout.py), and its receipt
    batch.py       many candidates (candidates.py), on this machine (machine.py) or a cluster (cluster.py, remote.py)
"""
