"""The Telegram connector: polls that feed the log, and senders that empty its outbox."""
