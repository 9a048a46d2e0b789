"""Rules for syncing the task board with a CalDAV server."""
