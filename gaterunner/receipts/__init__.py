"""Receipts: signed statements that a policy's gates gave these verdicts on a tree with this content."""
