"""The commands that simulate, measure and calibrate."""
