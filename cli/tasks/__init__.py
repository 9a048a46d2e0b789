"""The `task` and `queue` commands."""
