"""The append-only, hash-chained log, and the folds that are read from it."""
