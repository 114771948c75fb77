"""A sampling profiler that sorts training's time into a few parts."""

import signal
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

INTERVAL_SECONDS = 0.001
# A moment belongs to the first part that has a file anywhere on the stack.
_FILES = {
    "Gradient step": ("rlcore/optim/",),
    "Simulator": ("/gymnasium/", "/ale_py/", "/envpool/", "/multiprocessing/"),
    "Forward passes": ("rlcore/nn/",),
    "Replay": ("rlcore/data/replay/",),
    "Sampler": ("rlcore/data/sampler", "rlcore/envs/"),
}
PARTS = [*_FILES, "Other"]


@contextmanager
def sampling_profile() -> Iterator[Any]:
    """Gives a `Counter` of seconds by part."""
    seconds: Any = Counter()
    last = time.perf_counter()

    def sample(_: int, frame: FrameType | None) -> None:
        nonlocal last
        files = " ".join(caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))
        part = next((part for part, names in _FILES.items() if any(name in files for name in names)), "Other")
        # A signal waits for a call into C to return, so samples are weighted by the time between them.
        seconds[part] += time.perf_counter() - last
        last = time.perf_counter()

    signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, INTERVAL_SECONDS, INTERVAL_SECONDS)
    try:
        yield seconds
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
