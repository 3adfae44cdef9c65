"""The folder that the engine plugin writes."""
