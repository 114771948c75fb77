"""The queue, and the scheduler that places its jobs on workers."""
