"""Read test reports into one record for each test. A report is untrusted: the code under test can write it.

formats.py     the way in: calls a format's reader, and makes what it returns safe to show
model.py       Case, the outcome of one test
readers/       one module for each tool: how its report is written and read, and how it selects tests
project.py     the workspace's files, which supply what a report leaves out
script.py      how the gate's script starts its runner
rerun.py       picks the arguments with which a gate runs some tests again
"""
