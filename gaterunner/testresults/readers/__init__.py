"""One reader for each test runner. Each turns a report into `Case`s, whose text `formats.py` then makes harmless.

Every pattern here meets text that a caller wrote, so each is anchored or bounded, to take linear time.
"""
