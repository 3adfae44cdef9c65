"""The ProfileAnalysis resource."""
