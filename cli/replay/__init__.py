"""Commands that ask about the past: `replay`, `why`, `log` and `sql`."""
