"""Lays a user's stored code out for one job. Each job gets a fresh copy, so none sees another's changes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlcore.errors import RLCoreError
from rlcore.spec import trust
from webapp.code import archive
from webapp.code.models import Code
from webapp.outage import patiently
from webapp.storage import store
from worker.host import Host
from worker.trainer.channel import Message


def prepare(host: Host, spec: Mapping[str, Any], folder: Path) -> Message:
    """The part of an order that says whether it runs a user's code, and where that is."""
    order = {"trusted": bool(trust.own_code(spec)), "code": None}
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
