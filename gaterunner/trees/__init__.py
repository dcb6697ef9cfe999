"""Read a tree of files, digest it, and store it."""
