"""The read side: DuckDB views of the log, all of them disposable, and their queries."""
