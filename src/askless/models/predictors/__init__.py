"""What to believe about the target, given partial evidence."""
