"""The commands for profiler output."""
