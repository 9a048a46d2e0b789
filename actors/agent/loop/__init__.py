"""The `api` runner: Fleetlog's own agent loop, on pydantic-ai's models."""
