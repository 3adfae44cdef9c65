"""The sidecar that follows a serving pod's counts, and the merging of its answers over a fleet."""
