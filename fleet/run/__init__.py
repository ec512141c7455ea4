"""Playing cells: the queue, the scheduler, the runner and the cluster."""
