"""The runner of any agent that speaks the Agent Client Protocol (ACP)."""
