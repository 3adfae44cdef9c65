"""MindIE's ranks each write running counters, so an instance's traffic is pieced together from all its pods."""
