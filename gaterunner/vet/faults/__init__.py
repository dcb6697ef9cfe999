"""`falsify --changed` puts faults into the changed lines, and says which of them the tests notice.

plan.py       chooses the faults, and the order in which to try them
trials.py     runs the tests on each fault
pool.py       shares those runs among threads
reading.py    says what one such run shows
outcome.py    has the public values; render.py prints them
"""
