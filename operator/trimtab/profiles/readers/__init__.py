"""Finds and reads profiler output. A format is one module with a `find`, and one entry in `discovery.READERS`."""
