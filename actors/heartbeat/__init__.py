"""The heartbeat actor: hands tasks to agents, and polls the quota."""
