"""`rldeck submit`."""

import json
import sys
import time
import uuid
from typing import Any

from rldeck.bars import Bars
from rldeck.client import Client, Refused, Unreachable
from rldeck.errors import CommandError
from webapp.datafolder import DataFolder

POLL_SECONDS = 0.5
TRIES = 3
ENDED = ("succeeded", "failed", "cancelled")


def run(data: DataFolder, spec: dict[str, Any], wait: bool, as_json: bool) -> None:
    client = Client(data)
    try:
        experiment = _post(client, spec)
    except Refused as refusal:
        if as_json:
            print(json.dumps(refusal.problem, indent=2))
        raise
    if as_json:
        print(json.dumps(experiment, indent=2), flush=True)
    else:
        count = len(experiment["runs"])
        print(
            f"Queued {count} run{'s' * (count > 1)}: {client.url}/experiments/{experiment['id']}", flush=True
        )
    if wait and (
        unfinished := [run for run in _wait(client, experiment["id"]) if run["state"] != "succeeded"]
    ):
        lines = [f"Seed {run['seed']} {run['state']}. {run['error'] or ''}".strip() for run in unfinished]
        raise CommandError("\n".join(lines))


def _post(client: Client, spec: dict[str, Any]) -> Any:
    # One key for all tries, so that a reply lost on the way cannot launch it twice.
    key = str(uuid.uuid4())
    for _ in range(TRIES - 1):
        try:
            return client.post("/experiments", spec, key)
        except Unreachable:
            time.sleep(POLL_SECONDS)
    return client.post("/experiments", spec, key)


def _wait(client: Client, experiment_id: str) -> list[dict[str, Any]]:
    """Outlasts a restart of the server, as the runs do."""
    answering = True
    with Bars() as bars:
        while True:
            try:
                runs: list[dict[str, Any]] = client.get("/runs", experiment=experiment_id, limit=1000)[
                    "items"
                ]
            except Unreachable as error:
                if answering:
                    print(f"{error} Still waiting.", file=sys.stderr)
                answering = False
            else:
                answering = True
                if not runs:
                    raise CommandError("The experiment was deleted.")
                for run in runs:
                    status = f"{run['state']}: {run['reason']}" if run["reason"] else run["state"]
                    bars.show(run["seed"], run["step"], run["steps"], status, run["eval_return"])
                if all(run["state"] in ENDED for run in runs):
                    return runs
            time.sleep(POLL_SECONDS)
