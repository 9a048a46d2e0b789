"""Conversations: sending messages, approvals, sessions, and the slash commands that every screen shares."""
