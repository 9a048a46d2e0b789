"""What can happen: frozen structs, one file a subject."""
