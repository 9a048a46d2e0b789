"""Rules for facts and for merging edits of notes."""
