"""Questions about what happened. Each is answered from the log, with no model and no outside service."""
