"""`rldeck sync`."""

import socket
import sys
import time

from filelock import Timeout

from rldeck.client import Client
from rldeck.errors import CommandError
from rldeck.tracking.courier import Courier, Unwanted
from rldeck.tracking.spool import Spool
from webapp.datafolder import DataFolder

SILENT_SECONDS = 600
KILLED = {"state": "failed", "error": "Its process ended without finishing it, as when a job is killed."}


def run(data: DataFolder) -> None:
    if not (paths := sorted(data.spool.glob("*.jsonl"))):
        print(f"Nothing waits in {data.spool}.")
        return
    client, faults = Client(data), 0
    for spool in map(Spool, paths):
        try:
            with spool.lock:
                print(_send(client, spool))
        except Timeout:
            print(f"{spool.path.name}: its script is still running, and sends it itself.")
        except (Unwanted, ValueError) as error:
            faults += 1
            cause = error if isinstance(error, Unwanted) else "A line of it is damaged."
            print(f"{spool.path.name}: {cause} {spool.set_aside()}", file=sys.stderr)
    if faults:
        raise CommandError(f"{faults} of {len(paths)} could not be sent whole.")


def _send(client: Client, spool: Spool) -> str:
    courier = Courier(spool)
    if not courier.deliver(client):
        # A cluster's file system may keep locks only within one machine.
        elsewhere = courier.opening.get("host") != socket.gethostname()
        if not courier.run_id or (elsewhere and time.time() - spool.path.stat().st_mtime < SILENT_SECONDS):
            return f"{spool.path.name}: sent so far. Its script may still be running on another machine."
        courier.ending = KILLED
        courier.deliver(client)
    spool.remove()
    return f"Sent {client.url}/runs/{courier.run_id}"
