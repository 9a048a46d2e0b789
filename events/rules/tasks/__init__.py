"""Rules for the task board: claims, readiness, repeats, and what happens when a claim ends."""
