"""The fleet's current state, gathered from every other subject."""
