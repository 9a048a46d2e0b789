"""Commands for credentials and clients: `agent identity`, `agent token`, `mcp` and `web`."""
