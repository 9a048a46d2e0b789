"""Git worktrees for tasks and issues: making them, merging their work, and removing them without loss."""
