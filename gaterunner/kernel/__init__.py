"""The kernel: confine one planned call, watch it, and return its result."""
