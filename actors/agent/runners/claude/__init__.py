"""The runner of Claude Code."""
