"""What runs by itself, and when: the heartbeat, the pause and the vault's upkeep."""
