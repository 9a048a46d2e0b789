"""What the web app, the REPL and the dashboard share."""
