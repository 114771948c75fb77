"""`rldeck sync`."""

import socket
import sys
import time

from filelock import Timeout

from rldeck.commands import output
from rldeck.connection import Connection
from rldeck.errors import CommandError
from rldeck.tracking.courier import Courier, Unwanted
from rldeck.tracking.spool import Spool
from webapp.core.datafolder import DataFolder

SILENT_SECONDS = 600
KILLED = {"state": "failed", "error": "Its process ended without finishing it, as when a job is killed."}


def run(data: DataFolder, as_json: bool) -> None:
    paths, outcomes, faults = sorted(data.spool.glob("*.jsonl")), {}, 0
    for spool in map(Spool, paths):
        name, stream = spool.path.name, sys.stderr if as_json else sys.stdout
        try:
            with spool.lock:
                outcomes[name] = _send(Connection(data), spool)
        except Timeout:
            outcomes[name] = f"{name}: its script is still running, and sends it itself."
        except (Unwanted, ValueError) as error:
            faults, stream = faults + 1, sys.stderr
            cause = error if isinstance(error, Unwanted) else "A line of it is damaged."
            outcomes[name] = f"{name}: {cause} {spool.set_aside()}"
        print(outcomes[name], file=stream)
    if as_json:
        output.print_json(outcomes)
    elif not paths:
        print(f"Nothing waits in {data.spool}.")
    if faults:
        raise CommandError(f"{faults} of {len(paths)} could not be sent whole.")


def _send(connection: Connection, spool: Spool) -> str:
    courier = Courier(spool)
    if not courier.deliver(connection):
        # A cluster's file system may keep locks only within one machine.
        elsewhere = courier.opening.get("host") != socket.gethostname()
        if not courier.run_id or (elsewhere and time.time() - spool.path.stat().st_mtime < SILENT_SECONDS):
            return f"{spool.path.name}: sent so far. Its script may still be running on another machine."
        courier.ending = KILLED
        courier.deliver(connection)
    spool.remove()
    return f"Sent {connection.url}/runs/{courier.run_id}"
