"""What a model answers: one module per task."""
