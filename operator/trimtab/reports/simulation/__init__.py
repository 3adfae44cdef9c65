"""The text, files and pages of each form of a SimulationRun."""
