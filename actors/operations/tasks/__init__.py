"""Reading and changing the task board."""
