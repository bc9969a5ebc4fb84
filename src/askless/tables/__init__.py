"""Users' files and data frames, read into typed columns."""
