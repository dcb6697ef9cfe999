"""Read what manifests and lock files say of a project's dependencies, and merge two versions of a settings file."""
