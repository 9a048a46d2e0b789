"""The `skills` commands."""
