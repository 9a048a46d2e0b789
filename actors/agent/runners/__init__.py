"""Runners: the programs that do an agent's thinking, behind one protocol."""
