"""One reader for each format of dump."""
