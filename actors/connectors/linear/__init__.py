"""The Linear connector: it records how issues change, and carries out the outbox."""
