"""One function an operation, with its permission check. Every screen calls these."""
