"""The script that each job runs, and the arguments that sbatch gets with it."""

import hashlib
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from rldeck.slurm.folder import JobFolder
from webapp.core.datafolder import write_private

FILE_PATTERN = "rldeck-worker-*.sh"
# The user's own come later, and so win. A worker knows its end, so the signal is only for when that moves.
# A job that Slurm requeues can stay held for good, where rldeck would submit a new one.
DEFAULT_ARGUMENTS = ["--nodes=1", "--no-requeue", "--signal=B:USR1@10", "--open-mode=append"]
CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")


class BatchScript:
    def __init__(
        self,
        folder: JobFolder,
        worker_arguments: Sequence[str],
        sbatch_arguments: Sequence[str],
        squeue: Path,
    ) -> None:
        self._folder = folder
        self._text = _script(folder, worker_arguments, squeue)
        # squeue shows a job's script, so the name tells which jobs were asked for in just this way.
        digest = hashlib.sha256(os.fsencode(shlex.join([*worker_arguments, *sbatch_arguments]))).hexdigest()
        self.path = folder.path / FILE_PATTERN.replace("*", digest[:12])
        self.sbatch_arguments = [
            f"--job-name={folder.name}",
            f"--output={folder.output_pattern}",
            f"--error={folder.output_pattern}",
            *DEFAULT_ARGUMENTS,
            *sbatch_arguments,
            str(self.path),
        ]

    def write(self) -> None:
        # Slurm has its own copy of each that was submitted.
        for earlier in self._folder.path.glob(FILE_PATTERN):
            earlier.unlink()
        write_private(self.path, self._text)


def _script(folder: JobFolder, worker_arguments: Sequence[str], squeue: Path) -> str:
    """It names all that it needs, since with --export=NONE it inherits nothing."""
    variables = {"RLDECK_TOKEN_FILE": str(folder.token)}
    variables |= {name: str(Path(path).absolute()) for name in CA_VARIABLES if (path := os.environ.get(name))}
    # -P keeps a worker.py of the user's from hiding our package.
    worker = [sys.executable, "-P", "-m", "rldeck", "worker", *worker_arguments, f"--data={folder.data.path}"]
    lines = [
        "#!/bin/sh",
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        f'export PATH="$PATH":{shlex.quote(str(squeue.parent))}',
        # With exec, Slurm's signals to the script reach the worker.
        f'exec {shlex.join(worker)} --name={folder.name}-"$SLURM_JOB_ID"',
    ]
    return "".join(f"{line}\n" for line in lines)
