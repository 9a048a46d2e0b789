"""The runner of Codex."""
