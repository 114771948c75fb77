"""Reads dataset files in a child process, as an untrusted file can crash HDF5's parser.

It imports no Django, since workers use it.
"""

import json
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rlcore.core.errors import DatasetError
from rlcore.envs.space_json import EnvSpaces

TIMEOUT_SECONDS = 1800


_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE)


_few_at_a_time = threading.Semaphore(4)


class EpisodeSummary(BaseModel):
    length: int
    total_reward: float
    policy_sha256: str
    evaluation: bool
    digest: str = ""


class DatasetSummary(BaseModel):
    layout: EnvSpaces
    made_by: str
    env: str
    episodes: list[EpisodeSummary]


def summarize(path: Path, name: str, max_bytes: int) -> DatasetSummary:
    """Checks the file, and lists its episodes. `name` stands for it in errors."""
    return DatasetSummary.model_validate(_run_reader(path=str(path), name=name, max_bytes=max_bytes))


def join(
    parts: list[tuple[str, dict[str, str]]],
    target: Path,
    name: str,
    spaces: EnvSpaces,
    skipped: Sequence[int] = (),
) -> None:
    """Writes one dataset of several files, each given with the tags to put on its episodes."""
    _run_reader(parts=parts, target=str(target), name=name, layout=spaces, skipped=skipped)


def _run_reader(**request: Any) -> Any:
    command = [sys.executable, "-P", "-m", "rlcore.data.datasets.summary"]
    # Its own temporary files go with this folder, even if it is killed.
    with _few_at_a_time, tempfile.TemporaryDirectory() as scratch:
        try:
            done = subprocess.run(
                command,
                input=json.dumps(request | {"scratch": scratch}),
                capture_output=True,
                text=True,
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise DatasetError(
                f"Reading {request['name']} took over {TIMEOUT_SECONDS} s. Send it in pieces."
            ) from None
    if -done.returncode in _CRASHES:
        raise DatasetError(f"{request['name']} is damaged: reading it crashed the reader.")
    if done.returncode:
        # No fault of the file's, so an actor keeps it and tries again.
        raise OSError(f"The dataset reader ended with code {done.returncode}. {done.stderr[-2000:]}")
    reply = json.loads(done.stdout)
    if "refusal" in reply:
        raise DatasetError(reply["refusal"])
    return reply["answer"]
