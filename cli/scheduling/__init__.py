"""The `heartbeat`, `schedule`, `pause` and `resume` commands."""
