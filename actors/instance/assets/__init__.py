"""Skills, commands, subagents, sidecars and runners' settings, which come in layers."""
