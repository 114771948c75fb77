"""Has dataset files read and joined in a process of their own, as HDF5's parser is no match for strangers."""

import json
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from django.conf import settings
from pydantic import BaseModel

from rlcore.core.errors import DatasetError
from rlcore.envs.space_json import EnvSpaces
from webapp.core.errors import Conflict
from webapp.core.storage import store
from webapp.core.storage.folder import PIECE_BYTES
from webapp.datasets.models import Dataset

TIMEOUT_SECONDS = 1800
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE)
_few_at_a_time = threading.Semaphore(4)


class Surveyed(BaseModel):
    length: int
    total_reward: float
    policy_sha256: str
    evaluation: bool


class Survey(BaseModel):
    layout: EnvSpaces
    made_by: str
    env: str
    episodes: list[Surveyed]


def survey(path: Path, name: str) -> Survey:
    return Survey.model_validate(_ask(path=str(path), name=name, max_bytes=settings.MAX_UPLOAD_BYTES))


def joined(dataset: Dataset) -> Iterator[bytes]:
    """One zipped Minari dataset, whose episodes say who sent them. It is made before this returns."""
    if not (parts := list(dataset.parts.select_related("user"))):
        raise Conflict(f"{dataset} holds no episode yet.")
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        try:
            paths = [cleanup.enter_context(store().local_copy(part.key, folder)) for part in parts]
        except FileNotFoundError:
            raise Conflict(f"A file of {dataset} is missing from storage.") from None
        tagged = [
            (str(path), {"user": str(part.user), "actor": part.actor})
            for path, part in zip(paths, parts, strict=True)
        ]
        _ask(parts=tagged, target=str(folder / "joined.zip"), name=dataset.name, layout=dataset.layout)
        # An open file outlasts its folder.
        file = (folder / "joined.zip").open("rb")

    def pieces() -> Iterator[bytes]:
        with file:
            yield from iter(lambda: file.read(PIECE_BYTES), b"")

    return pieces()


def _ask(**order: Any) -> Any:
    command = [sys.executable, "-P", "-m", "rlcore.data.datasets.summary"]
    # Its own temporary files go with this folder, even if it is killed.
    with _few_at_a_time, tempfile.TemporaryDirectory() as scratch:
        try:
            done = subprocess.run(
                command,
                input=json.dumps(order | {"scratch": scratch}),
                capture_output=True,
                text=True,
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise DatasetError(
                f"Reading {order['name']} took over {TIMEOUT_SECONDS} s. Send it in pieces."
            ) from None
    if -done.returncode in _CRASHES:
        raise DatasetError(f"{order['name']} is damaged: reading it crashed the reader.")
    if done.returncode:
        # No fault of the file's, so an actor keeps it and tries again.
        raise OSError(f"The dataset reader ended with code {done.returncode}. {done.stderr[-2000:]}")
    reply = json.loads(done.stdout)
    if "refusal" in reply:
        raise DatasetError(reply["refusal"])
    return reply["answer"]
