"""The `budget` commands."""
