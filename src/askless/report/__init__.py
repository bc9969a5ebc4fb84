"""Results for people: words, tables, plots and the HTML page."""
