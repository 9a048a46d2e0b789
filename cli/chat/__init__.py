"""Commands for talking to agents: `chat`, `send`, `dashboard`, approvals and `notify`."""
