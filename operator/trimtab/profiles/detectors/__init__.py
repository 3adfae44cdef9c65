"""The checks of the method. Each compares the ranks of a job in one respect, and yields faults."""
