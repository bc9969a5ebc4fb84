"""What to buy next, or whether to stop."""
