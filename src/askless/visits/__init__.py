"""Results over time: reading a long table as visits, and fitting, testing and using a model for them."""
