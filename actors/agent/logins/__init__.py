"""Sharing the operator's login to an agent CLI with sandboxed runs."""
