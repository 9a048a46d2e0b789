"""Rules for conversations: inboxes, turns, routing, replies, the outbox and approvals."""
