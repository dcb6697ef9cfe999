"""The audit ledger: every call, hash-chained, in SQLite in the state folder."""
