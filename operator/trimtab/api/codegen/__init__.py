"""Generates the CRDs and the field reference from the models."""
