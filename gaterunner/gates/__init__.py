"""Services over named gates: checking, falsifying, baselines and starters. Each runs gates only through the door."""
