"""Plans, farms, workflow files and subagents, each a graph of tasks on the board."""
