"""rldeck's Python client and command line. It loads torch or Django only for a command that needs them."""

from rldeck.tracking.sb3 import sb3_logger
from rldeck.tracking.tracker import Tracker, track

__all__ = ["Tracker", "sb3_logger", "track"]
