"""How much of its time limit a worker must have left to take a run. It imports no Django."""

# To start a trainer, train a little, and save.
USEFUL_SECONDS = 30
LEAST_SECONDS = 12
TYPICAL_BYTES_PER_SECOND = 50 * 2**20


def seconds_to_resume(snapshot_bytes: int) -> int:
    """Time to fetch a snapshot, to save the next, and to train for as long as both take."""
    return 4 * snapshot_bytes // TYPICAL_BYTES_PER_SECOND


def has_time(seconds_left: float, time_limit: float, seconds_to_resume: int = 0) -> bool:
    # In the first half of its time it tries any run, or a large one might never start.
    return seconds_left >= max(min(USEFUL_SECONDS + seconds_to_resume, time_limit / 2), LEAST_SECONDS)
