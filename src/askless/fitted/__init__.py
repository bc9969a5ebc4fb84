"""The fitted model, its spending and its file."""
