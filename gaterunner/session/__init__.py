"""The only way to run a gate: the kernel, with the ledger and the hints attached."""
