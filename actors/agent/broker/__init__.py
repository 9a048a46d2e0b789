"""The broker: a sidecar that runs an allow-list of commands for an agent, each in a worker of its own."""
