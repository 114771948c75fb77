"""`rldeck sync`: uploads the spools that `rldeck.track` left on disk."""

import socket
import sys
import time

from filelock import Timeout

from rldeck.commands import output
from rldeck.connection import Connection
from rldeck.errors import CommandError
from rldeck.tracking.spool import Spool
from rldeck.tracking.uploader import RunClosed, SpoolUploader
from webapp.core.datafolder import DataFolder

HEARTBEAT_TIMEOUT_SECONDS = 600
KILLED_STATUS = {
    "state": "failed",
    "error": "Its process ended without finishing it, as when a job is killed.",
}


def run(data: DataFolder, as_json: bool) -> None:
    paths, outcomes, failures = sorted(data.spool.glob("*.jsonl")), {}, 0
    for spool in map(Spool, paths):
        name, stream = spool.path.name, sys.stderr if as_json else sys.stdout
        try:
            with spool.lock:
                outcomes[name] = _upload(Connection(data), spool)
        except Timeout:
            outcomes[name] = f"{name}: its script is still running, and uploads it itself."
        except (RunClosed, ValueError) as error:
            failures, stream = failures + 1, sys.stderr
            reason = error if isinstance(error, RunClosed) else "A line of the file is corrupt."
            outcomes[name] = f"{name}: {reason} {spool.quarantine()}"
        print(outcomes[name], file=stream)
    if as_json:
        output.print_json(outcomes)
    elif not paths:
        print(f"Nothing to sync in {data.spool}.")
    if failures:
        raise CommandError(f"{failures} of {len(paths)} could not be uploaded completely.")


def _upload(connection: Connection, spool: Spool) -> str:
    uploader = SpoolUploader(spool)
    if not uploader.upload(connection):
        # A cluster's file system may keep locks only within one machine.
        other_host = uploader.header.get("host") != socket.gethostname()
        if not uploader.run_id or (
            other_host and time.time() - spool.path.stat().st_mtime < HEARTBEAT_TIMEOUT_SECONDS
        ):
            return f"{spool.path.name}: sent so far. Its script may still be running on another machine."
        uploader.final_status = KILLED_STATUS
        uploader.upload(connection)
    spool.remove()
    return f"Sent {connection.url}/runs/{uploader.run_id}"
