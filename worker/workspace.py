"""Lays out the stored files that one job reads. Its code is a fresh copy, which no other job has changed."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rlcore.core.errors import RLCoreError
from rlcore.core.files import file_sha256
from rlcore.spec import own_code
from webapp.code import archive
from webapp.code.models import Code
from webapp.core.retry import patiently
from webapp.core.storage import store
from webapp.datasets.models import Part
from webapp.runs import inputs
from webapp.runs.models import Run, Snapshot
from worker.host import Host
from worker.trainer.channel import Message


def prepare(host: Host, spec: Mapping[str, Any], folder: Path) -> Message:
    """The part of an order that says whether it runs a user's code, and where that is."""
    order = {"trusted": bool(own_code.field_with_code(spec)), "code": None}
    if not (sha256 := spec.get("code")):
        return order
    code = patiently(Code.objects.filter(pk=sha256).first, host.give_up)
    if not code:
        raise RLCoreError(f"The code {sha256[:12]} is no longer stored. Send it again.")
    try:
        with store().local_copy(code.key, folder) as path:
            archive.unpack(path, sha256, folder / sha256)
    except FileNotFoundError:
        raise RLCoreError(f"The code's file {code.key} is missing. Send the same code again.") from None
    return order | {"code": str(folder / sha256)}


def fetch_inputs(host: Host, run: Run, folder: Path, cleanup: ExitStack, fresh: bool) -> Message:
    """The part of an order that says where a run's dataset is and, for a fresh run, its `start_from`."""

    def fetched(row: Part | Snapshot, what: str) -> str:
        try:
            path = cleanup.enter_context(store().local_copy(row.key, folder))
        except FileNotFoundError:
            raise RLCoreError(f"The file {row.key} of {what} is missing. Upload the same again.") from None
        if file_sha256(path) != row.sha256:
            raise RLCoreError(f"The file {row.key} of {what} is damaged. Upload the same again.")
        return str(path)

    parts = patiently(lambda: list(inputs.parts(run.spec)), host.give_up) if run.spec.get("dataset") else []
    start = (
        patiently(lambda: run.experiment.start, host.give_up)
        if fresh and run.spec.get("start_from")
        else None
    )
    return {
        "dataset": [fetched(part, "its dataset") for part in parts],
        "start": start and fetched(start, "its start_from"),
    }
