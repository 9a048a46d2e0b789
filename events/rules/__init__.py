"""The rules: states folded from events, and pure decisions on what may happen next. Time and ids are arguments."""
