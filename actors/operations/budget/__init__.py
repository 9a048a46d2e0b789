"""Quota readings, the gate's verdicts, and reports of what was spent."""
