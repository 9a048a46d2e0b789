"""The terminal: one file a command group, which parses, calls and prints."""
