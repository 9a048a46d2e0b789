"""Rules for what runs next: the heartbeat, admission, jobs and their outcomes."""
