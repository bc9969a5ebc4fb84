"""A protocol outside Python: as text, a page, a query or a form."""
