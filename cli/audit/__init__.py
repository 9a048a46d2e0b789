"""Commands that verify, export, redact, back up and restore the log."""
