"""Rules for one run: its prompt, the built-in loop's progress, its sidecars and its failure cards."""
