"""Saying why a run was, or would be, denied. Nothing here changes a verdict."""
