"""The sandbox around a program: what it can read, what it can write, and which hosts it can reach."""
