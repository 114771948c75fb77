"""Every algorithm on the GPU."""

import tempfile
from pathlib import Path

from rlcore.core import references
from tests.gpu_cases import check_case, check_that_updates_never_wait
from tests.simulated_gpu import simulated_gpu


def on_gpu(case: str) -> str:
    with tempfile.TemporaryDirectory() as folder, references.trusted():
        check_case(case, Path(folder))
    return "It resumes exactly, and goes on on a CPU."


def on_simulated_gpu(case: str) -> str:
    with simulated_gpu():
        return f"Simulated. {on_gpu(case)}"


def never_waits(algorithm: str) -> str:
    check_that_updates_never_wait(algorithm)
    return "No update waits for the GPU."
