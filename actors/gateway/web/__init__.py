"""The web app: its files, and the routes that only it uses."""
