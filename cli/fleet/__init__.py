"""Commands that set up, start, stop and update a fleet and its agents."""
