"""What a pod template says of how it starts its engine: commands, flags, environment and mounted files."""
