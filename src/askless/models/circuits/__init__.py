"""Probabilistic circuits: flat mixtures and Einsum networks."""
