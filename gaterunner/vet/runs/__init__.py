"""Run the approved gates on any tree, as on a fresh clone of it.

executor.py      what the checks call
tree_runner.py   runs on one tree at a time; ahead.py has more of those, to run side by side
tree_folder.py   writes the tree; fake_git.py makes its .git
tracing.py       sees which files a run opens and writes
builds.py        what the gates were seen to build and to read on the approved tree
fresh_clone.py   the first runs of the approved tree, which find that out; remembered.py stores it
stand_ins.py     whether a file that the tests load was built from a given source file
work_folders.py  where all of this lies
"""
