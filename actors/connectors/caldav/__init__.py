"""Syncs the task board with a CalDAV server, for 2Do and other task apps."""
