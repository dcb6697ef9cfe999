"""Services over named gates: checking, falsifying and baselines. Each runs gates only through a Session."""
