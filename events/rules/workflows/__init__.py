"""Rules for workflows: plans, farms and the results of their steps."""
