"""Inference engines: each one's table format, loading rules, replica choice and launch flags."""
