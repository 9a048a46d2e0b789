"""The agent actor: turns messages into runs."""
