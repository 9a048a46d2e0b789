"""The `linear` commands."""
