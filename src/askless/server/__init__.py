"""The HTTP API and the interview page."""
