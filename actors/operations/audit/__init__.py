"""The log as a thing that is kept: verifying it, erasing from it, exporting it, backing it up and restoring it."""
