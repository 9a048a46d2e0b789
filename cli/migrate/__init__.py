"""The `migrate` commands, which import another system's data."""
