"""A worker's scratch folder, for its jobs' downloads and unsent snapshots."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def scratch_folder(root: Path) -> Iterator[Path]:
    """A folder of this worker's own. Those of workers that were killed are cleared away."""
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(root / "clearing.lock"):
        for folder in root.glob("worker-*"):
            with suppress(Timeout, OSError), FileLock(folder / "lock", blocking=False):
                shutil.rmtree(folder)
        scratch = Path(tempfile.mkdtemp(prefix="worker-", dir=root))
        lock = FileLock(scratch / "lock")
        lock.acquire()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()
