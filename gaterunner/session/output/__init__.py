"""What becomes of a gate's output, once the kernel has masked it and written it to a spill::

shown.py      the part that a result shows, through screen.py (redrawn lines) and cap.py (the two ends)
pruning.py    removing old spills
"""
