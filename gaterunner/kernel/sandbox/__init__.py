"""Choose a runner, render a Plan for it, and have the launcher build the sandbox."""
