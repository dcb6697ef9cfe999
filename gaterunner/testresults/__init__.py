"""Reading test reports: bytes in, records out. A report is whatever the code under test chose to write."""
