"""What lets a run go on from the last one, and take in what is said while it works."""
