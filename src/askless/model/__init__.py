"""A fitted model: its plans, its spending, its steps and its file."""
