"""The commands of plans, farms and workflows."""
