"""The host machine: processes, git, locks, proxies and sandboxes."""
