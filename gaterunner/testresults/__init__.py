"""Reading test reports: bytes in, records out. A report is whatever the code under test chose to write.

formats.py     the way in: picks a reader, and makes what it returns harmless
model.py       Case, one test's outcome
readers/       one for each runner
project.py     the workspace's files, for what a report leaves out
script.py      how the gate's script starts its runner
rerun.py       the arguments that run a test again
"""
