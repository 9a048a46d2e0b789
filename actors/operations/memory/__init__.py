"""What agents remember: past messages, facts and the vault's notes."""
