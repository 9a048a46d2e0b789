"""The machine: processes and git."""
