"""Carries what `rldeck.track` logs inside a trainer, as from a wrapper, to the trainer's own run."""

from collections import deque

VARIABLE = "RLDECK_TRAINER_RUN"
"""Set in a trainer and in its children: the run's id, or nothing outside training."""

queue: deque[tuple[str, int, float | str, float]] | None = None
"""Name, step, value and time. None wherever no run takes points."""
