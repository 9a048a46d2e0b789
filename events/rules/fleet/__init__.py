"""Rules for the fleet as a whole: its pause and alerts, its settings, and model names."""
