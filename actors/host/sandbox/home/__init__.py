"""What a sandbox shows of the operator's home: an allow-list of tools and settings, read-only and without secrets."""
