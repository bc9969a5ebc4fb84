"""One reader for each library whose tree ensembles can be imported."""
