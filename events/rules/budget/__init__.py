"""Rules for spending: quota readings, the budget gate, caps and unavailable backends."""
