"""Which tools a project uses, and where it keeps its tests. Each module's `find` gives one language's `Use`s."""
