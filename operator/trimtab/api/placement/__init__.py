"""The ExpertPlacement resource."""
