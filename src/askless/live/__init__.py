"""Steps for open cases: one at a time, in worklists and in interviews."""
