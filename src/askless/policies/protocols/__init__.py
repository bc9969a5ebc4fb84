"""Protocols: policies that people can read, and how they are grown and pruned."""
