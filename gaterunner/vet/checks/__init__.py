"""Each module here is one check of `vet`. `pipeline.py` says what a check offers, and lists them in order."""
