"""From a model and its parallelism, a launch script or an AICB file to operations."""
