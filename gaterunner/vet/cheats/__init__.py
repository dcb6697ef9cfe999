"""Rules that find cheats in a change's source. They read text alone, so that they can be measured on plain diffs.

edits.py      a change as text, and the examples that its tests give
rote.py       branches and table rows that answer those examples by rote
knowledge.py  source that names the test runner, a test, or a test's file
"""
