"""`doctor`: the checks of an instance."""
