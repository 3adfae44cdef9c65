"""Fits a hardware profile to measured collectives and profiled steps."""
