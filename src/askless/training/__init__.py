"""The stages of a fit: prepare, split, train, choose, calibrate."""
