"""Linear issues as the log has them."""
