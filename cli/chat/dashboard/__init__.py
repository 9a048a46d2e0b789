"""`dashboard`: the whole fleet on one terminal screen."""
