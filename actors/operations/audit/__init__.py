"""Looking after the log: verifying it, erasing from it, exporting it, backing it up and restoring it."""
