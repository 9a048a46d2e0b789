"""Reviewing what tasks changed, and pushing it."""
