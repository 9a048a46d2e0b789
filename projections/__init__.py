"""What people ask: DuckDB views of the log, all of them disposable."""
