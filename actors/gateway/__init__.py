"""The gateway: the HTTP API, MCP and OAuth, on one port."""
