"""An AgentForge instance: its files, read as Fleetlog's settings, secrets, notes, facts, tasks and messages."""
