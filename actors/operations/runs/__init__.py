"""Runs: the messages that start them, their receipts, stopping them, and learning from their failures."""
