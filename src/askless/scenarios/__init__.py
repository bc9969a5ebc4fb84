"""What the unseen values and the target might be."""
