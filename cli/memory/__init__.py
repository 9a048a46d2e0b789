"""The `memory` and `vault` commands."""
