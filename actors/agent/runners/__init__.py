"""The runners. NAME.py has the spec of each, and a file NAME_*.py has a part that the spec refers to."""
