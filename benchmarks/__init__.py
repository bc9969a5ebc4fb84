"""Reproductions of both papers, the accuracy table and speed ratios: `python -m benchmarks.NAME`."""
