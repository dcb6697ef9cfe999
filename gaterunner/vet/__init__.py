"""`vet` says whether a change should be accepted.

A gate's exit status is no answer, because the caller wrote the code that exits. So `vet` compares the change
with what the operator approved, and runs the gates on trees that it puts together itself. Start with vetter.py.

The ways in::

    workspace.py         vets the workspace, which checkout.py reads, and signs the verdict
    candidates/          vets branches and patches, on this machine or on a cluster
    falsify.py           `falsify --changed`; faults/ plans the faults and tries them
    blind_gates.py       for plain `falsify`: finds the gates that test an old build
    approved_caches.py   for `check --receipt`: gives it the approved tree's caches, and no old build

One change::

    vetter.py            takes it through the checks
    pipeline.py          lists the checks, which are in checks/
    context.py           holds what the checks share
    change.py            says how it differs from the approved tree; hunks.py finds the lines
    support.py           finds the test data and helpers that the policy's `tests` leaves out
    held_out_files.py    reads the held-out tests
    runs/                runs the gates on any tree

What is approved::

    approved_tree.py     loads the tree of the pin, or of a commit
    approved_results.py  finds and remembers what the gates say of that tree
    dependencies.py      compares the installed dependencies and the borrowed data with the approved ones

What the checks call::

    retry.py             gives a failure a second try
    excuses.py           decides which failures `may_fail` excuses
    skips.py             tells a new skip from one that has only fallen on another id
    old_builds.py        finds the old build that a gate loaded in place of a source file
    left_out.py          lists what the workspace holds and the copy lacks
    edited_tests.py      ties reported tests to their approved and changed text
    moved_tests.py       follows the tests inside source files
    edit_words.py        says what kind of edit made a test pass
    green.py             finds the tests that turned green, for the rules in cheats/

The answer::

    findings.py          lists every kind of finding
    verdict.py           has the public values
    render.py, sarif.py  write them for a terminal, as Markdown and as SARIF
"""
