"""Reproductions of both papers, the accuracy table and speed ratios. Run each as `python -m benchmarks.NAME`."""
