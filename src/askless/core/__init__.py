"""Evidence, prices, objectives and the one acquisition loop."""
