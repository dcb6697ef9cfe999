"""Watching a gate while it runs, and tidying up after it::

supervisor.py              the loop: the deadline, a cancel, and when to sample
limits.py                  is the gate over a limit? From memory.py and usage.py (files); cgroup.py is the backstop
output.py                  the two streams, with their secrets masked by mask.py
quarantine.py, moving.py   the sweep of protected paths
"""
