"""The Telegram connector: polls that feed the log, and couriers that empty its outbox."""
