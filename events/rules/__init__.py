"""What may happen next: folds and pure decisions. Time and ids are arguments."""
