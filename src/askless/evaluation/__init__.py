"""How well a model does on test rows, beside its baselines."""
