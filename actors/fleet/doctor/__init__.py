"""`doctor`. A check returns what it found to be well, or raises Refused with the fault and its fix."""
