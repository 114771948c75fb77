"""The token, the batch script and the output of one set of jobs, in a folder that compute nodes share."""

import contextlib
import fcntl
import logging
import os
import socket
from collections.abc import Collection, Iterator

from rldeck.errors import CommandError
from webapp.core.datafolder import DataFolder

log = logging.getLogger(__name__)

OUTPUTS_KEPT = 200
TAIL_BYTES = 3000


class JobFolder:
    def __init__(self, data: DataFolder, name: str) -> None:
        self.data, self.name = data, name
        self.path = data.path / "slurm" / name
        self.token = self.path / "token"
        if "\\" in str(self.path) or not str(self.path).isprintable():
            raise CommandError(f"Slurm cannot write into {str(self.path)!r}. Choose another --data.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[int]:
        """Keeps a second copy out. Gives a descriptor that each sbatch must inherit.

        An sbatch outlives a copy that is killed. The next must wait for it, or would not see its job.
        """
        self.data.create()
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.path / "lock").open("a+") as lock, (self.path / "sbatch.lock").open("a") as sbatch_lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                lock.truncate(0)
                print(f"process {os.getpid()} on {socket.gethostname()}", end="", file=lock, flush=True)
                _wait_for_sbatch(sbatch_lock.fileno())
            except BlockingIOError:
                lock.seek(0)
                raise CommandError(
                    f"rldeck slurm already keeps the jobs named {self.name}, as {lock.read()}. "
                    "Stop it, or choose another --name."
                ) from None
            except OSError as error:
                log.warning("%s cannot be locked, so take care to run only one copy: %s", self.path, error)
            yield sbatch_lock.fileno()

    @property
    def output_pattern(self) -> str:
        return f"{str(self.path).replace('%', '%%')}/%j.out"

    def describe_output(self, job_id: str) -> str:
        file = self.path / f"{job_id}.out"
        try:
            with file.open("rb") as output:
                output.seek(max(file.stat().st_size - TAIL_BYTES, 0))
                tail = output.read(TAIL_BYTES).decode(errors="replace").replace("\0", "").strip()
        except FileNotFoundError:
            return f"It left no output. Compute nodes must be able to write into {self.path}."
        return f"The end of {file}:\n{tail}" if tail else f"{file} is empty."

    def prune_outputs(self, active_ids: Collection[str]) -> None:
        # Only tidying, so a file that will not go must not stop the jobs.
        with contextlib.suppress(OSError):
            ended = [file for file in self.path.glob("*.out") if file.stem not in active_ids]
            for file in sorted(ended, key=os.path.getmtime)[:-OUTPUTS_KEPT]:
                file.unlink()


def _wait_for_sbatch(lock: int) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        log.info("Waiting for an earlier sbatch to end.")
        fcntl.flock(lock, fcntl.LOCK_EX)
