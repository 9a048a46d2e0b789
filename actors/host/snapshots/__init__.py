"""The files of a folder before and after a run: their true diff, and taking that back."""
