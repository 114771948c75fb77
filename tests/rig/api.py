"""The REST API, as a user's script would call it."""

import contextlib
import json
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import httpx

from tests.rig.processes import TIMEOUT_SECONDS, wait_for

ENDED = ("succeeded", "failed", "cancelled")
MAY_DIFFER = ("time/", "system/")


class Outcome(NamedTuple):
    """All that must be equal between a run that was interrupted and one that was not."""

    weights: str
    curves: dict[str, tuple[list[int], list[Any]]]


class Api:
    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = url, token
        self.http = httpx.Client(
            base_url=f"{url}/api/v1",
            headers={"Authorization": f"Bearer {token}"},
            timeout=TIMEOUT_SECONDS,
            trust_env=False,
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def get(self, path: str, **query: Any) -> Any:
        return self.http.get(path, params=query).raise_for_status().json()

    def post(self, path: str, body: Any = None) -> Any:
        reply = self.http.post(path, json=body)
        assert reply.is_success, reply.text
        return reply.json()

    def submit_seeds(self, spec: dict[str, Any]) -> list[str]:
        return [run["id"] for run in self.post("/experiments", spec)["runs"]]

    def submit(self, spec: dict[str, Any]) -> str:
        (run_id,) = self.submit_seeds(spec)
        return run_id

    def run(self, run_id: str) -> dict[str, Any]:
        return dict(self.get(f"/runs/{run_id}"))

    def wait(
        self,
        run_id: str,
        state: str = "succeeded",
        *,
        step: int = 0,
        attempt: int = 0,
        seconds: float = TIMEOUT_SECONDS,
    ) -> dict[str, Any]:
        """Waits until the run is in this state and this far on. Fails at once if it ends otherwise."""

        def reached() -> dict[str, Any] | None:
            run = self.run(run_id)
            there = run["state"] == state and run["step"] >= step and run["attempt"] >= attempt
            assert there or run["state"] not in ENDED, (run, self.events(run_id), self.log(run_id))
            return run if there else None

        return wait_for(reached, f"run {run_id} to be {state} at step {step}, attempt {attempt}", seconds)

    def snapshots(self, run_id: str) -> list[dict[str, Any]]:
        return list(self.get(f"/runs/{run_id}/snapshots", limit=1000)["items"])

    def download(self, snapshot: dict[str, Any]) -> bytes:
        return self.http.get(f"/snapshots/{snapshot['id']}/download").raise_for_status().content

    def events(self, run_id: str) -> list[str]:
        return [event["message"] for event in self.get(f"/runs/{run_id}/events", limit=1000)["items"]]

    def log(self, run_id: str) -> str:
        return str(self.get(f"/runs/{run_id}/log")["text"])

    def curves(self, run_id: str) -> dict[str, tuple[list[int], list[Any]]]:
        names = [series["name"] for series in self.get(f"/runs/{run_id}/series")["items"] if series["count"]]
        replies = {
            name: self.get(f"/runs/{run_id}/metrics", name=name)
            for name in names
            if not name.startswith(MAY_DIFFER)
        }
        return {name: (reply["steps"], reply["values"]) for name, reply in replies.items()}

    def outcome(self, run_id: str) -> Outcome:
        self.wait(run_id)
        curves = self.curves(run_id)
        assert curves["episode/return"]
        return Outcome(self.snapshots(run_id)[-1]["weights_sha256"], curves)

    def stream(self, run_id: str, last_id: str | None = None) -> Iterator[dict[str, Any]]:
        """Server-sent events, each as its `event`, `data` and `id`."""
        headers = {"Last-Event-ID": last_id} if last_id else {}
        with self.http.stream("GET", f"/runs/{run_id}/stream", headers=headers) as reply:
            fields: dict[str, Any] = {}
            for line in reply.raise_for_status().iter_lines():
                if line:
                    name, _, value = line.partition(":")
                    fields[name] = json.loads(value) if name == "data" else value.strip()
                else:
                    if "event" in fields:
                        yield fields
                    fields = {}


class Listener:
    """Builds a run's curves from its stream alone, until it succeeds. It allows no hole and no repeat."""

    def __init__(self, api: Api, run_id: str) -> None:
        self.events: list[dict[str, Any]] = []
        self._thread = threading.Thread(target=self._listen, args=(api.stream(run_id),), daemon=True)
        self._thread.start()
        wait_for(lambda: self.events, "the stream to open")

    def _listen(self, events: Any) -> None:
        with contextlib.closing(events):
            for event in events:
                self.events.append(event)
                if event["event"] == "state" and event["data"]["state"] in ENDED:
                    return

    def curves(self) -> dict[str, tuple[list[int], list[Any]]]:
        self._thread.join(TIMEOUT_SECONDS)
        curves: dict[str, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
        for event in self.events:
            data = event["data"]
            if event["event"] == "cut":
                for name, (steps, values) in curves.items():
                    del steps[data["counts"].get(name, 0) :], values[data["counts"].get(name, 0) :]
            elif event["event"] == "points":
                steps, values = curves[data["name"]]
                assert data["start"] == len(steps), data
                steps += data["steps"]
                values += data["values"]
        return {name: curve for name, curve in curves.items() if curve[0] and not name.startswith(MAY_DIFFER)}
