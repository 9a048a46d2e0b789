"""A private view of a git directory, which a sandbox writes in place of the real one."""
