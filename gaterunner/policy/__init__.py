"""Load a policy, admit a request under it, and make the Plan. Nothing here starts a process."""
