"""Bringing in what another system holds. The source is only read, and a second run adds only what is new."""
