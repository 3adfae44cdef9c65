"""The search for one layer's table: simulated annealing on a bound of the expected peak load."""
