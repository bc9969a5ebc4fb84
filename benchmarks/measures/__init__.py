"""The experiments of the MEASURES paper (Karanam and Natarajan)."""
