"""The one supervisor: the deadline, the limits, the output cap and the spill."""
