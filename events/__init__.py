"""The stored schema: every event as a frozen struct, one file a subject."""
