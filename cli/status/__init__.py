"""The `status` and `doctor` commands."""
