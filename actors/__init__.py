"""What acts: one folder an actor, over the folders that they share."""
