"""What every kind's controller runs on: the queue, workers, status and metrics."""
