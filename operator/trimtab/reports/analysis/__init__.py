"""The results of a ProfileAnalysis: for a terminal, as a page, and as JSON."""
