"""The commands for hotness and expert tables."""
