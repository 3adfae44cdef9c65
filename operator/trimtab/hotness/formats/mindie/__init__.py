"""MindIE's dump: a file of running counters for each rank."""
