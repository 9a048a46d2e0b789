"""Running a skill's own tests."""
