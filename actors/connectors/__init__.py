"""The connectors: actors that keep the log and an outside service in step."""
