"""The commands that review, undo, trace and prune what agents changed."""
