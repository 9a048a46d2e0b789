"""Walls around a program: what it sees, what it can write, and whom it can reach."""
