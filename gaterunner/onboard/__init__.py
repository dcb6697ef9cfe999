"""Setting up a host and a project."""
