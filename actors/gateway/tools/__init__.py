"""The MCP tools, a file for each family. A docstring here is what a model reads."""
