"""The operator's files: fleet.toml, secrets and the vault."""
