"""`rldeck.Client`: the Python client of the REST API."""

import json
import logging
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import quote

from rldeck import replies, unpacking
from rldeck.benchmarks import BenchmarkClient, File, Spec
from rldeck.connection import Connection
from rldeck.datasets import DatasetClient
from rldeck.errors import ClientError, Refused
from rldeck.policies import PolicyClient
from rldeck.polling import POLL_SECONDS, retry_until_reachable
from rldeck.replies import (
    Benchmark,
    BenchmarkSummary,
    Experiment,
    Metric,
    Playback,
    Run,
    RunEvent,
    RunSummary,
    Snapshot,
    Sweep,
    SweepSummary,
    Worker,
)
from rldeck.routes import file_path, id_of, item_path
from rldeck.session import ProgressCallback, Session
from webapp.core.datafolder import DataFolder

if TYPE_CHECKING:
    import pandas

log = logging.getLogger("rldeck")

ACTIVE_STATES = ("queued", "running")

RunId = str | RunSummary
Chosen = RunId | Experiment | BenchmarkSummary
SweepId = str | SweepSummary
SnapshotId = str | Snapshot


class Client:
    """A client of one server. The default is the one at RLDECK_URL with RLDECK_TOKEN, or else the local one.

    A request that gets no answer is retried up to `retries` times, and takes effect only once.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, retries: int = 4) -> None:
        self._session = Session(Connection(DataFolder(), url, token), retries)
        self._get, self._paginate = self._session.get, self._session.paginate
        self._request = self._session.request
        self.datasets, self.policies = DatasetClient(self._session), PolicyClient(self._session)
        self.benchmarks = BenchmarkClient(self._session, self._spec_body)
        self.url = self._session.connection.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.connection.close()

    # Launching. A spec is a mapping or a file, and `code` a folder or a zip file.

    def submit(self, spec: Spec, *, code: File | None = None, key: str | None = None) -> Experiment:
        """Queues an experiment. With an idempotency `key`, even a rerun of your script queues it once."""
        return Experiment(**self._request("POST", "/experiments", self._spec_body(spec, code), key))

    def check(self, spec: Spec, *, code: File | None = None) -> dict[str, Any]:
        """Validates a spec without queueing it. Returns the resolved `spec`, spaces and `params_schema`."""
        return dict(self._request("POST", "/experiments/check", self._spec_body(spec, code)))

    def send_code(self, code: File) -> str:
        """Uploads a folder or a zip file, and returns the hash to put in a spec's `code`."""
        from rldeck.packing import pack

        if (path := Path(code)).is_file():
            with path.open("rb") as file:
                return str(self._session.upload("/code", "file", [("code.zip", file)])["sha256"])
        with tempfile.TemporaryFile() as zipped:
            git_state = pack(path, zipped, self._get("/code")["max_bytes"])
            return str(
                self._session.upload("/code", "file", [("code.zip", zipped)], as_is=True, **git_state)[
                    "sha256"
                ]
            )

    def _spec_body(self, spec: Spec, code: File | None) -> dict[str, Any]:
        if isinstance(spec, Mapping) and code is None:
            # The light client has no YAML parser.
            return dict(spec)
        from rlcore.spec import text

        data = dict(spec) if isinstance(spec, Mapping) else text.read_file(Path(spec))
        if code is not None:
            text.assign(data, "code", self.send_code(code))
        return data

    def algorithms(self) -> list[dict[str, Any]]:
        return list(self._paginate("/algorithms"))

    # Runs

    def runs(
        self,
        q: str = "",
        *,
        experiment: str | Experiment | None = None,
        order: str = "-created",
        limit: int | None = None,
    ) -> list[Run]:
        """Lists runs. `q` is a filter as on the runs page, such as `state:failed gamma>0.98`."""
        experiment_id = experiment and id_of(experiment)
        return [
            Run(**row) for row in self._paginate("/runs", limit, q=q, order=order, experiment=experiment_id)
        ]

    def run(self, run: RunId) -> Run:
        return Run(**self._get(item_path("runs", run)))

    def experiment(self, experiment: str | Experiment) -> Experiment:
        return Experiment(**self._get(item_path("experiments", experiment)))

    def find(self, id: str) -> Run | Experiment | Sweep:
        """The run, experiment or sweep that has this id."""
        for lookup in (self.run, self.experiment, self.sweep):
            try:
                return lookup(id)
            except Refused as refusal:
                if refusal.problem["status"] != 404:
                    raise
        raise ClientError(f"No run, experiment or sweep has the id {id}.")

    def watch(self, what: RunId | Experiment) -> Iterator[list[Run]]:
        """Polls a run, or an experiment's runs, until none is queued or running, across server restarts."""
        target = self.find(what) if isinstance(what, str) else what
        while True:
            runs = retry_until_reachable(
                lambda: (
                    self.runs(experiment=target, order="seed")
                    if isinstance(target, Experiment)
                    else [self.run(target.id)]
                )
            )
            if not runs:
                raise ClientError("The experiment was deleted.")
            yield runs
            if not any(run.state in ACTIVE_STATES for run in runs):
                return
            time.sleep(POLL_SECONDS)

    def wait(self, what: RunId | Experiment) -> list[Run]:
        """Blocks until none of the runs is queued or running, and returns them."""
        for runs in self.watch(what):
            last = runs
        return last

    def log(self, run: RunId, *, follow: bool = False) -> Iterator[str]:
        """Yields a run's output from the start, in chunks. With `follow`, it goes on until the run stops."""
        cursor = 0
        for _ in self.watch(self.run(run)):
            while (chunk := self._get(item_path("runs", run, "log"), after=cursor))["cursor"] != cursor:
                cursor = chunk["cursor"]
                yield chunk["text"]
            if not follow:
                return

    def events(self, run: RunId) -> list[RunEvent]:
        return [RunEvent(**row) for row in self._paginate(item_path("runs", run, "events"))]

    def pause(self, run: RunId) -> Run:
        """Requests a pause. A running run saves a snapshot first, which `wait` waits for."""
        return Run(**self._request("POST", item_path("runs", run, "pause")))

    def cancel(self, run: RunId) -> Run:
        return Run(**self._request("POST", item_path("runs", run, "cancel")))

    def resume(self, run: RunId, *, steps: int | None = None) -> Run:
        """Resumes a run from its latest snapshot. `steps` is a new, larger total budget."""
        return Run(**self._request("POST", item_path("runs", run, "resume"), {"steps": steps}))

    def edit(
        self,
        run: RunId,
        *,
        name: str | None = None,
        notes: str | None = None,
        tags: Sequence[str] | None = None,
        priority: int | None = None,
        **corrections: Any,
    ) -> Run:
        """For an imported or tracked run, it also takes `algorithm`, `env`, `seed` and `experiment`.

        `return_metric` and `return_kind` say which of its metrics is the return.
        """
        changes = {"name": name, "notes": notes, "tags": tags, "priority": priority} | corrections
        return Run(**self._request("PATCH", item_path("runs", run), changes))

    def delete(self, run: RunId) -> None:
        """Moves a run to the trash, where it stays for a week."""
        self._request("DELETE", item_path("runs", run))

    def restore(self, run: RunId) -> Run:
        return Run(**self._request("POST", item_path("runs", run, "restore")))

    def trash(self) -> list[RunSummary]:
        return [RunSummary(**row) for row in self._paginate("/trash")]

    def purge(self, run: RunId) -> None:
        """Permanently deletes a run that is in the trash."""
        self._request("DELETE", item_path("trash", run))

    def edit_experiment(
        self, experiment: str | Experiment, *, name: str | None = None, notes: str | None = None
    ) -> Experiment:
        changes = {"name": name, "notes": notes}
        return Experiment(**self._request("PATCH", item_path("experiments", experiment), changes))

    # Results

    def metric_names(self, run: RunId) -> list[str]:
        return [row["name"] for row in self._paginate(item_path("runs", run, "series")) if row["count"]]

    def metric(self, run: RunId, name: str, *, points: int | None = None) -> Metric:
        """A metric's history: every point, or downsampled to `points`, keeping the ends and the spikes."""
        import numpy as np

        reply = self._get(item_path("runs", run, "metrics"), name=name, points=points)
        return Metric(
            np.array(reply["steps"], np.int64),
            *(np.array(reply[key], np.float64) for key in ("values", "times")),
        )

    def dataframe(
        self, *runs: Chosen, q: str = "", name: str | None = None, hyperparameters: bool = False
    ) -> "pandas.DataFrame":
        """The metrics of the given runs, or of those that match `q`, with a row per point. Needs pandas.

        `hyperparameters` adds a column for each, such as `params.gamma`.
        """
        from rldeck import dataframes

        with tempfile.TemporaryDirectory() as folder:
            file = self.export(Path(folder, "runs.parquet"), *runs, q=q, name=name, format="parquet")
            return dataframes.read(file, hyperparameters)

    def export(
        self,
        target: File,
        *runs: Chosen,
        q: str = "",
        name: str | None = None,
        format: Literal["csv", "parquet", "tensorboard"] = "csv",
    ) -> Path:
        """Saves every point of the given runs, or of those that match `q`. `name` selects one metric."""
        return self._session.download(
            "/export", Path(target), name=name, format=format, **self._selection(runs, q)
        )

    def statistics(self, *runs: Chosen, q: str = "", **scoring: Any) -> dict[str, Any]:
        """Final scores and their aggregates, such as the IQM, with bootstrap confidence intervals.

        `scoring` takes the statistics page's `metric`, `last`, `step`, `rows`, `failed` and `bounds`,
        and the workspace's `by` and `groups`. A benchmark is scored as on its page.
        """
        return dict(self._get("/statistics", **self._scored(runs, q, scoring)))

    def statistics_table(
        self,
        *runs: Chosen,
        q: str = "",
        format: Literal["md", "tex", "csv"] = "md",
        appendix: bool = False,
        **scoring: Any,
    ) -> str:
        """The result of `statistics` as a Markdown, LaTeX or CSV table.

        `appendix` gives its methods' hyperparameters and compute instead, as Markdown or LaTeX.
        """
        route = f"/{'appendix' if appendix else 'statistics'}.{format}"
        with tempfile.TemporaryDirectory() as folder:
            query = self._scored(runs, q, scoring)
            return self._session.download(route, Path(folder, "table"), **query).read_text("utf-8-sig")

    def figure(
        self,
        target: File,
        *runs: Chosen,
        q: str = "",
        labels: Mapping[str, str] | None = None,
        **options: Any,
    ) -> Path:
        """Saves a figure for a paper as .pdf, .svg or .png, or as a .zip with its data and a script.

        `options` takes `kind`, `width`, `x`, `smoothing`, `centre`, `left`, `right`,
        and the scoring of `statistics`.
        """
        if (suffix := Path(target).suffix.lower()) not in (".pdf", ".svg", ".png", ".zip"):
            raise ClientError("A figure's name must end in .pdf, .svg, .png or .zip.")
        query: dict[str, Any] = self._scored(runs, q, options) | {"labels": json.dumps(dict(labels or {}))}
        return self._session.download(f"/figure{suffix}", Path(target), **query)

    def reproduce(self, what: RunId | Experiment, target: File | None = None) -> Path:
        """Writes a new folder from which `rldeck train` repeats a run, or an experiment's runs.

        It logs a warning for each thing that the folder cannot promise. The default is `reproduce-ID`.
        """
        from rlcore.spec.reproduction import RECORD, Reproduction, folder_name

        subject = self.find(what) if isinstance(what, str) else what
        if isinstance(subject, Sweep):
            best = [f", such as its best, {trial.experiment}" for trial in subject.best[:1]]
            raise ClientError(f"That is a sweep. Give the experiment of one of its trials{''.join(best)}.")
        path = item_path(
            "experiments" if isinstance(subject, Experiment) else "runs", subject, "reproduction"
        )
        folder = Path(target or folder_name(subject.id))
        unpacking.fetch_folder(lambda file: self._session.download(path, file), folder)
        for note in Reproduction.read(folder / RECORD).notes:
            log.warning("%s", note)
        return folder

    # Files

    def files(self, run: RunId) -> list[replies.RunFile]:
        """The files that a run's script made, changed or sent."""
        return [replies.RunFile(**row) for row in self._paginate(item_path("runs", run, "files"))]

    def files_left_out(self, run: RunId) -> dict[str, str]:
        """By its path, why each of the script's other files was not kept."""
        return {
            row["path"]: row["reason"]
            for row in self._get(item_path("runs", run, "files"), limit=1)["left_out"]
        }

    def download_file(self, run: RunId, file: str | replies.RunFile, folder: File = ".") -> Path:
        """Downloads a file to its own path under `folder`. One that came from `files` is verified."""
        path, sha256 = (file, None) if isinstance(file, str) else (file.path, file.sha256)
        route, target = file_path(run, path), Path(folder, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        return self._session.download(route, target, sha256)

    # Snapshots

    def snapshots(self, run: RunId) -> list[Snapshot]:
        """A run's snapshots (checkpoints), oldest first."""
        return [Snapshot(**row) for row in self._paginate(item_path("runs", run, "snapshots"))]

    def snapshot(self, snapshot: SnapshotId) -> Snapshot:
        return Snapshot(**self._get(item_path("snapshots", snapshot)))

    def download(
        self, snapshot: SnapshotId, target: File = ".", *, progress: ProgressCallback | None = None
    ) -> Path:
        """Downloads a snapshot to a file or folder and verifies it. `progress` gets the bytes so far."""
        stored, path = self.snapshot(snapshot), Path(target)
        name = f"{quote(stored.run or stored.id, safe='')}-step-{stored.step}.zip"
        file = path / name if path.is_dir() else path
        return self._session.download(
            item_path("snapshots", stored, "download"), file, stored.sha256, progress
        )

    def download_onnx(self, snapshot: SnapshotId, target: File) -> Path:
        return self._session.download(item_path("snapshots", snapshot, "onnx"), Path(target))

    def upload(
        self,
        file: File,
        project: str | None = None,
        *,
        env: str | None = None,
        spec: Mapping[str, Any] | None = None,
        code: File | None = None,
    ) -> Snapshot:
        """Uploads a snapshot file, by default into the project that the file names.

        A Stable-Baselines3 model needs its `env`. `spec` has what else makes that, such as `wrappers`.
        """
        fields = {
            "project": project,
            "env": env,
            "spec": spec and json.dumps(spec),
            "code": code and self.send_code(code),
        }
        with Path(file).open("rb") as opened:
            return Snapshot(
                **self._session.upload("/snapshots", "file", [(Path(file).name, opened)], **fields)
            )

    def pin(self, snapshot: SnapshotId, pinned: bool = True) -> Snapshot:
        return Snapshot(**self._request("PATCH", item_path("snapshots", snapshot), {"pinned": pinned}))

    def delete_snapshot(self, snapshot: SnapshotId) -> None:
        self._request("DELETE", item_path("snapshots", snapshot))

    def fork(
        self,
        snapshot: SnapshotId,
        params: Mapping[str, Any] | None = None,
        *,
        steps: int | None = None,
        name: str | None = None,
        key: str | None = None,
        extensions: Any = None,
    ) -> Experiment:
        """Starts a new run from a snapshot, with changed hyperparameters. `steps` is the total budget.

        `extensions` has those of its extensions, as in `{"rnd": {"scale": 0.5}}`.
        """
        changes = {"params": params, "steps": steps, "name": name}
        changes |= {"extensions": extensions} if extensions else {}
        return Experiment(**self._request("POST", item_path("snapshots", snapshot, "fork"), changes, key))

    def evaluate(
        self,
        snapshot: SnapshotId,
        episodes: int | None = None,
        *,
        seed: int | None = None,
        env_args: dict[str, Any] | None = None,
    ) -> Playback:
        """Evaluates a snapshot's policy on a worker, with `env_args` laid over the run's, and waits."""
        return self._run_playback(snapshot, "evaluate", episodes, seed, env_args=env_args)

    def record_video(
        self,
        snapshot: SnapshotId,
        target: File,
        episodes: int | None = None,
        *,
        seed: int | None = None,
        env_args: dict[str, Any] | None = None,
    ) -> Playback:
        """Records a video of a snapshot's policy on a worker, and saves it to `target` as WebM."""
        playback = self._run_playback(snapshot, "video", episodes, seed, env_args=env_args)
        self._session.download(item_path("playbacks", playback, "video"), Path(target))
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
        """Collects episodes of a snapshot's policy on a worker, and appends them to an offline dataset."""
        return self._run_playback(snapshot, "record", episodes, seed, dataset=dataset, noise=noise)

    def _run_playback(
        self, snapshot: SnapshotId, action: str, episodes: int | None, seed: int | None, **options: Any
    ) -> Playback:
        row = self._request(
            "POST", item_path("snapshots", snapshot, action), {"episodes": episodes, "seed": seed} | options
        )
        path = item_path("playbacks", row["id"])
        while row["state"] in ACTIVE_STATES:
            time.sleep(POLL_SECONDS)
            row = retry_until_reachable(lambda: self._get(path))
        if row["error"]:
            raise ClientError(row["error"])
        return Playback(**row)

    # Sweeps

    def sweep_size(self, spec: Spec, *, code: File | None = None) -> replies.SweepSize:
        """Validates a sweep without starting it, and counts its trials, runs and steps."""
        return replies.SweepSize(**self._request("POST", "/sweeps/check", self._spec_body(spec, code)))

    def submit_sweep(self, spec: Spec, *, code: File | None = None, key: str | None = None) -> Sweep:
        return Sweep(**self._request("POST", "/sweeps", self._spec_body(spec, code), key))

    def sweeps(self, *, limit: int | None = None) -> list[SweepSummary]:
        return [SweepSummary(**row) for row in self._paginate("/sweeps", limit)]

    def sweep(self, sweep: SweepId) -> Sweep:
        return Sweep(**self._get(item_path("sweeps", sweep)))

    def watch_sweep(self, sweep: SweepId) -> Iterator[Sweep]:
        """Polls a sweep until it has finished or is paused."""
        while (current := retry_until_reachable(lambda: self.sweep(sweep))).state == "running":
            yield current
            time.sleep(POLL_SECONDS)
        yield current

    def wait_for_sweep(self, sweep: SweepId) -> Sweep:
        for current in self.watch_sweep(sweep):
            last = current
        return last

    def pause_sweep(self, sweep: SweepId) -> Sweep:
        return Sweep(**self._request("POST", item_path("sweeps", sweep, "pause")))

    def resume_sweep(self, sweep: SweepId) -> Sweep:
        return Sweep(**self._request("POST", item_path("sweeps", sweep, "resume")))

    def extend_sweep(self, sweep: SweepId, *, trials: int | None = None, steps: int | None = None) -> Sweep:
        """Raises a sweep's budget. `trials` and `steps` are the new totals."""
        return Sweep(
            **self._request("POST", item_path("sweeps", sweep, "extend"), {"trials": trials, "steps": steps})
        )

    def edit_sweep(
        self,
        sweep: SweepId,
        *,
        name: str | None = None,
        concurrency: int | None = None,
        metric: str | None = None,
        goal: Literal["max", "min"] | None = None,
    ) -> Sweep:
        """With another `metric` or `goal`, the trials that have ended are scored again."""
        changes = {"name": name, "concurrency": concurrency, "metric": metric, "goal": goal}
        given = {key: value for key, value in changes.items() if value is not None}
        return Sweep(**self._request("PATCH", item_path("sweeps", sweep), given))

    def confirm_best(self, sweep: SweepId, seeds: int | None = None) -> Sweep:
        """Retrains the best trial on that many fresh seeds. The result goes into `Sweep.confirmations`."""
        return Sweep(**self._request("POST", item_path("sweeps", sweep, "confirm"), {"seeds": seeds}))

    def delete_sweep(self, sweep: SweepId) -> None:
        """Deletes a sweep, and keeps its runs."""
        self._request("DELETE", item_path("sweeps", sweep))

    # Workers

    def workers(self) -> list[Worker]:
        return [Worker(**row) for row in self._paginate("/workers")]

    def drain(self, worker: str | Worker, draining: bool = True) -> Worker:
        """Makes a worker requeue its runs and take no more. `draining=False` undoes that."""
        return Worker(
            **self._request("POST", item_path("workers", worker, "drain" if draining else "undrain"))
        )

    def _with_cells(self, runs: Sequence[Chosen]) -> list[Chosen]:
        """A benchmark from a list comes without its cells."""
        return [self.benchmarks.get(one) if type(one) is BenchmarkSummary else one for one in runs]

    def _selection(self, runs: Sequence[Chosen], q: str) -> dict[str, Any]:
        """The query that selects runs. An id may be a run's or an experiment's, so it is sent as both."""
        cells = [cell for one in self._with_cells(runs) if isinstance(one, Benchmark) for cell in one.cells]
        ids = ",".join([*map(id_of, runs), *(cell["experiment"] for cell in cells if cell["experiment"])])
        return {"runs": ids, "experiments": ids, "q": q}

    def _scored(self, runs: Sequence[Chosen], q: str, options: Mapping[str, Any]) -> dict[str, Any]:
        runs = self._with_cells(runs)
        own = next((one.scoring for one in runs if isinstance(one, Benchmark)), {})
        given = {
            key: json.dumps(value) if isinstance(value, Mapping) else value
            for key, value in options.items()
            if value is not None
        }
        return self._selection(runs, q) | own | given

    # Older names, which keep working.

    film = record_video
    frame = dataframe
