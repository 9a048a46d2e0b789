"""The log as a thing that is kept: erasing from it, exporting it, backing it up and restoring it."""
