"""Skills, commands, subagents, sidecars and harness settings, which come in layers."""
