"""The runner of OpenCode."""
