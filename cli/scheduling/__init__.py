"""Commands about when work runs."""
