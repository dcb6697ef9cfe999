"""The steps of `vet`, one to a module. Each adds findings and notes to an Context."""
