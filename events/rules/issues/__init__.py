"""Rules for working on Linear issues and their pull requests."""
