"""`rldeck.Client`: all that the pages do, from Python."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import quote

import numpy as np

from rldeck import replies
from rldeck.connection import Connection
from rldeck.errors import ClientError, Refused, Unreachable
from rldeck.recordings import Datasets, Policies
from rldeck.replies import Event, Experiment, Metric, Playback, Run, Seed, Snapshot, Sweep, SweepBrief, Worker
from rldeck.session import Progress, Result, Session
from webapp.core.datafolder import DataFolder

if TYPE_CHECKING:
    import pandas

log = logging.getLogger("rldeck")

POLL_SECONDS = 0.5
ACTIVE = ("queued", "running")

File = str | PathLike[str]
Spec = Mapping[str, Any] | File
RunId = str | Seed
SweepId = str | SweepBrief
SnapshotId = str | Snapshot


class Client:
    """With no arguments it finds the server as the commands do: by RLDECK_URL and RLDECK_TOKEN, or locally.

    A request that gets no answer is made again, `retries` times, and takes effect once.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, retries: int = 4) -> None:
        self._session = Session(Connection(DataFolder(), url, token), retries)
        self._get, self._items, self._change = self._session.get, self._session.items, self._session.change
        self.datasets, self.policies = Datasets(self._session), Policies(self._session)
        self.url = self._session.connection.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.connection.close()

    # Launching. A spec is a mapping or a file, and `code` a folder or a zip file.

    def submit(self, spec: Spec, *, code: File | None = None, key: str | None = None) -> Experiment:
        """With a `key` of your own, even a rerun of your script launches it only once."""
        return Experiment(**self._change("POST", "/experiments", self._spec(spec, code), key))

    def check(self, spec: Spec, *, code: File | None = None) -> dict[str, Any]:
        """The resolved `spec`, its spaces and its `params_schema`. Nothing is queued."""
        return dict(self._change("POST", "/experiments/check", self._spec(spec, code)))

    def send_code(self, code: File) -> str:
        """Gives the hash that a spec's `code` names."""
        from rldeck.packing import pack

        if (path := Path(code)).is_file():
            with path.open("rb") as file:
                return str(self._session.upload("/code", "file", [("code.zip", file)])["sha256"])
        with tempfile.TemporaryFile() as zipped:
            origin = pack(path, zipped, self._get("/code")["max_bytes"])
            return str(
                self._session.upload("/code", "file", [("code.zip", zipped)], as_is=True, **origin)["sha256"]
            )

    def _spec(self, spec: Spec, code: File | None) -> dict[str, Any]:
        from rlcore.spec import text

        data = dict(spec) if isinstance(spec, Mapping) else text.read_file(Path(spec))
        if code is not None:
            text.assign(data, "code", self.send_code(code))
        return data

    def algorithms(self) -> list[dict[str, Any]]:
        return list(self._items("/algorithms"))

    # Runs

    def runs(
        self,
        q: str = "",
        *,
        experiment: str | Experiment | None = None,
        order: str = "-created",
        limit: int | None = None,
    ) -> list[Run]:
        """`q` is a filter as on the runs page, such as `state:failed gamma>0.98`."""
        own = experiment and _id(experiment)
        return [Run(**row) for row in self._items("/runs", limit, q=q, order=order, experiment=own)]

    def run(self, run: RunId) -> Run:
        return Run(**self._get(_path("runs", run)))

    def experiment(self, experiment: str | Experiment) -> Experiment:
        return Experiment(**self._get(_path("experiments", experiment)))

    def find(self, id: str) -> Run | Experiment | Sweep:
        """Whichever has that id."""
        for lookup in (self.run, self.experiment, self.sweep):
            try:
                return lookup(id)
            except Refused as refusal:
                if refusal.problem["status"] != 404:
                    raise
        raise ClientError(f"No run, experiment or sweep has the id {id}.")

    def watch(self, what: RunId | Experiment) -> Iterator[list[Run]]:
        """Its runs, again and again until none is queued or running. It outlasts a restart of the server."""
        found = self.find(what) if isinstance(what, str) else what
        while True:
            runs = _patiently(
                lambda: (
                    self.runs(experiment=found, order="seed")
                    if isinstance(found, Experiment)
                    else [self.run(found.id)]
                )
            )
            if not runs:
                raise ClientError("The experiment was deleted.")
            yield runs
            if not any(run.state in ACTIVE for run in runs):
                return
            time.sleep(POLL_SECONDS)

    def wait(self, what: RunId | Experiment) -> list[Run]:
        for runs in self.watch(what):
            last = runs
        return last

    def log(self, run: RunId, *, follow: bool = False) -> Iterator[str]:
        """Its output from the start, in pieces. With `follow`, until it stops."""
        cursor = 0
        for _ in self.watch(self.run(run)):
            while (piece := self._get(_path("runs", run, "log"), after=cursor))["cursor"] != cursor:
                cursor = piece["cursor"]
                yield piece["text"]
            if not follow:
                return

    def events(self, run: RunId) -> list[Event]:
        return [Event(**row) for row in self._items(_path("runs", run, "events"))]

    def pause(self, run: RunId) -> Run:
        """A running run saves first: `wait` for it."""
        return Run(**self._change("POST", _path("runs", run, "pause")))

    def cancel(self, run: RunId) -> Run:
        return Run(**self._change("POST", _path("runs", run, "cancel")))

    def resume(self, run: RunId, *, steps: int | None = None) -> Run:
        """`steps` is a new, larger total."""
        return Run(**self._change("POST", _path("runs", run, "resume"), {"steps": steps}))

    def edit(
        self,
        run: RunId,
        *,
        name: str | None = None,
        notes: str | None = None,
        tags: Sequence[str] | None = None,
        priority: int | None = None,
    ) -> Run:
        changes = {"name": name, "notes": notes, "tags": tags, "priority": priority}
        return Run(**self._change("PATCH", _path("runs", run), changes))

    def delete(self, run: RunId) -> None:
        """It stays in the trash for a week."""
        self._change("DELETE", _path("runs", run))

    def restore(self, run: RunId) -> Run:
        return Run(**self._change("POST", _path("runs", run, "restore")))

    def trash(self) -> list[Seed]:
        return [Seed(**row) for row in self._items("/trash")]

    def purge(self, run: RunId) -> None:
        """Removes a run from the trash, for good."""
        self._change("DELETE", _path("trash", run))

    def edit_experiment(
        self, experiment: str | Experiment, *, name: str | None = None, notes: str | None = None
    ) -> Experiment:
        changes = {"name": name, "notes": notes}
        return Experiment(**self._change("PATCH", _path("experiments", experiment), changes))

    # Results

    def metric_names(self, run: RunId) -> list[str]:
        return [row["name"] for row in self._items(_path("runs", run, "series")) if row["count"]]

    def metric(self, run: RunId, name: str, *, points: int | None = None) -> Metric:
        """Every point, or at most `points` that keep the ends and the spikes."""
        reply = self._get(_path("runs", run, "metrics"), name=name, points=points)
        return Metric(
            np.array(reply["steps"], np.int64),
            *(np.array(reply[key], np.float64) for key in ("values", "times")),
        )

    def frame(self, *chosen: RunId | Experiment, q: str = "", name: str | None = None) -> "pandas.DataFrame":
        """Every point of the chosen runs, or of those that pass `q`, a row each. It needs pandas."""
        from pyarrow import parquet

        with tempfile.TemporaryDirectory() as folder:
            file = self.export(Path(folder, "runs.parquet"), *chosen, q=q, name=name, format="parquet")
            return parquet.read_table(file).to_pandas()

    def export(
        self,
        target: File,
        *chosen: RunId | Experiment,
        q: str = "",
        name: str | None = None,
        format: Literal["csv", "parquet", "tensorboard"] = "csv",
    ) -> Path:
        return self._session.download(
            "/export", Path(target), name=name, format=format, **_selection(chosen, q)
        )

    def statistics(self, *chosen: RunId | Experiment, q: str = "", **scoring: Any) -> dict[str, Any]:
        """`scoring` takes the statistics page's `metric`, `last`, `step`, `rows`, `failed` and `bounds`."""
        return dict(self._get("/statistics", **_selection(chosen, q), **scoring))

    def statistics_table(
        self,
        *chosen: RunId | Experiment,
        q: str = "",
        format: Literal["md", "tex", "csv"] = "md",
        **scoring: Any,
    ) -> str:
        with tempfile.TemporaryDirectory() as folder:
            query = _selection(chosen, q) | scoring
            return self._session.download(f"/statistics.{format}", Path(folder, "table"), **query).read_text(
                "utf-8-sig"
            )

    # Snapshots

    def snapshots(self, run: RunId) -> list[Snapshot]:
        """Oldest first."""
        return [Snapshot(**row) for row in self._items(_path("runs", run, "snapshots"))]

    def snapshot(self, snapshot: SnapshotId) -> Snapshot:
        return Snapshot(**self._get(_path("snapshots", snapshot)))

    def download(self, snapshot: SnapshotId, target: File = ".", *, progress: Progress | None = None) -> Path:
        """Into a file or a folder, once its SHA-256 is right. `progress` is given the bytes so far."""
        own, path = self.snapshot(snapshot), Path(target)
        file = path / f"{quote(own.run or own.id, safe='')}-step-{own.step}.zip" if path.is_dir() else path
        return self._session.download(_path("snapshots", own, "download"), file, own.sha256, progress)

    def download_onnx(self, snapshot: SnapshotId, target: File) -> Path:
        return self._session.download(_path("snapshots", snapshot, "onnx"), Path(target))

    def upload(self, file: File, project: str | None = None) -> Snapshot:
        """Default: into the project that the file names."""
        with Path(file).open("rb") as opened:
            return Snapshot(
                **self._session.upload("/snapshots", "file", [(Path(file).name, opened)], project=project)
            )

    def pin(self, snapshot: SnapshotId, pinned: bool = True) -> Snapshot:
        return Snapshot(**self._change("PATCH", _path("snapshots", snapshot), {"pinned": pinned}))

    def delete_snapshot(self, snapshot: SnapshotId) -> None:
        self._change("DELETE", _path("snapshots", snapshot))

    def fork(
        self,
        snapshot: SnapshotId,
        params: Mapping[str, Any] | None = None,
        *,
        steps: int | None = None,
        name: str | None = None,
        key: str | None = None,
    ) -> Experiment:
        """`steps` is the total."""
        changes = {"params": params, "steps": steps, "name": name}
        return Experiment(**self._change("POST", _path("snapshots", snapshot, "fork"), changes, key))

    def evaluate(
        self, snapshot: SnapshotId, episodes: int | None = None, *, seed: int | None = None
    ) -> Playback:
        """Waits for a worker to play the episodes."""
        return self._play(snapshot, "evaluate", episodes, seed)

    def film(
        self, snapshot: SnapshotId, target: File, episodes: int | None = None, *, seed: int | None = None
    ) -> Playback:
        """Waits for the video, and saves it as WebM."""
        playback = self._play(snapshot, "film", episodes, seed)
        self._session.download(_path("playbacks", playback, "video"), Path(target))
        return playback

    def record(
        self,
        snapshot: SnapshotId,
        dataset: str,
        episodes: int = 10,
        *,
        seed: int | None = None,
        noise: float = 0.0,
    ) -> Playback:
        """Waits for a worker to add the episodes to that dataset."""
        return self._play(snapshot, "record", episodes, seed, dataset=dataset, noise=noise)

    def _play(
        self, snapshot: SnapshotId, how: str, episodes: int | None, seed: int | None, **more: Any
    ) -> Playback:
        row = self._change(
            "POST", _path("snapshots", snapshot, how), {"episodes": episodes, "seed": seed} | more
        )
        path = _path("playbacks", row["id"])
        while row["state"] in ACTIVE:
            time.sleep(POLL_SECONDS)
            row = _patiently(lambda: self._get(path))
        if row["error"]:
            raise ClientError(row["error"])
        return Playback(**row)

    # Sweeps

    def sweep_size(self, spec: Spec, *, code: File | None = None) -> replies.SweepSize:
        """Checks it, and launches nothing."""
        return replies.SweepSize(**self._change("POST", "/sweeps/check", self._spec(spec, code)))

    def submit_sweep(self, spec: Spec, *, code: File | None = None, key: str | None = None) -> Sweep:
        return Sweep(**self._change("POST", "/sweeps", self._spec(spec, code), key))

    def sweeps(self, *, limit: int | None = None) -> list[SweepBrief]:
        return [SweepBrief(**row) for row in self._items("/sweeps", limit)]

    def sweep(self, sweep: SweepId) -> Sweep:
        return Sweep(**self._get(_path("sweeps", sweep)))

    def watch_sweep(self, sweep: SweepId) -> Iterator[Sweep]:
        """Again and again until it has finished or is paused."""
        while (now := _patiently(lambda: self.sweep(sweep))).state == "running":
            yield now
            time.sleep(POLL_SECONDS)
        yield now

    def wait_for_sweep(self, sweep: SweepId) -> Sweep:
        for now in self.watch_sweep(sweep):
            last = now
        return last

    def pause_sweep(self, sweep: SweepId) -> Sweep:
        return Sweep(**self._change("POST", _path("sweeps", sweep, "pause")))

    def resume_sweep(self, sweep: SweepId) -> Sweep:
        return Sweep(**self._change("POST", _path("sweeps", sweep, "resume")))

    def extend_sweep(self, sweep: SweepId, *, trials: int | None = None, steps: int | None = None) -> Sweep:
        """Both are new totals."""
        return Sweep(
            **self._change("POST", _path("sweeps", sweep, "extend"), {"trials": trials, "steps": steps})
        )

    def edit_sweep(self, sweep: SweepId, *, name: str | None = None, concurrency: int | None = None) -> Sweep:
        return Sweep(
            **self._change("PATCH", _path("sweeps", sweep), {"name": name, "concurrency": concurrency})
        )

    def confirm_best(self, sweep: SweepId, seeds: int | None = None) -> Sweep:
        """On so many fresh seeds. The result comes among the sweep's `confirmations`."""
        return Sweep(**self._change("POST", _path("sweeps", sweep, "confirm"), {"seeds": seeds}))

    def delete_sweep(self, sweep: SweepId) -> None:
        """Its runs stay."""
        self._change("DELETE", _path("sweeps", sweep))

    # The fleet

    def workers(self) -> list[Worker]:
        return [Worker(**row) for row in self._items("/workers")]

    def drain(self, worker: str | Worker, draining: bool = True) -> Worker:
        return Worker(**self._change("POST", _path("workers", worker, "drain" if draining else "undrain")))


def _id(thing: Any) -> str:
    return thing if isinstance(thing, str) else str(thing.id)


def _path(kind: str, thing: object, *rest: str) -> str:
    if not (own := _id(thing)).isalnum():
        raise ClientError(f"{own!r} is no id. An id is letters and digits.")
    return "/".join(["", kind, own, *rest])


def _selection(chosen: Sequence[RunId | Experiment], q: str) -> dict[str, Any]:
    """An id counts as whichever it is."""
    ids = ",".join(map(_id, chosen))
    return {"runs": ids, "experiments": ids, "q": q}


def _patiently(request: Callable[[], Result]) -> Result:
    warned = False
    while True:
        try:
            return request()
        except Unreachable as error:
            if not warned:
                log.warning("%s Still waiting.", error)
            warned = True
            time.sleep(POLL_SECONDS)
