"""A package, so that its container engine is cleared after it."""
