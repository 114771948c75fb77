"""Sends a server what it lacks of a folder that `rldeck train` wrote, or is still writing."""

import hashlib
import io
import itertools
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from rlcore.core.errors import RLCoreError, SnapshotError
from rlcore.core.files import file_sha256
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import ExperimentSpec
from rlcore.training import folder_layout as layout
from rlcore.training.folder_layout import RunRecord, SavedSnapshot
from rldeck.errors import CommandError, Refused
from rldeck.packing import pack
from rldeck.routes import dataset_path
from rldeck.session import Session

CODE_HINT = "If it lacks a file of your code, give the whole folder as --code DIR."


class IncompleteImport(CommandError):
    """Some of a folder could not be imported."""


class FolderImport:
    def __init__(self, session: Session, folder: Path, labels: dict[str, str], code: Path | None) -> None:
        self._session, self._folder, self._labels, self._code = session, folder, labels, code
        self._sent_code: dict[str, str] = {}
        self._problems: list[str] = []

    def seeds(self, name: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Imports each seed, and yields its path from `name` on with what came of it."""
        spec = layout.read_spec(self._folder)
        found, is_new = self._experiment(spec)
        for seed in found["seeds"]:
            path = layout.seed_folder(self._folder, seed["seed"])
            reply: dict[str, Any] = {"outcome": "created" if is_new else "extended", "points": 0, "notes": []}
            if is_new and self._labels.keys() & {"algorithm", "env"} and seed is found["seeds"][0]:
                reply["notes"].append("Its algorithm and environment are its spec's, and not those given.")
            if seed["closed"]:
                reply |= {"outcome": "skipped", "notes": [seed["closed"]]}
            else:
                try:
                    self._import_seed(spec, path, seed, reply)
                except (Refused, RLCoreError, OSError) as error:
                    if not (isinstance(error, Refused) and error.problem["status"] == HTTPStatus.CONFLICT):
                        self._problems.append(f"{path.name}: {error}")
                        continue
                    reply |= {"outcome": "skipped", "notes": [str(error)]}
            yield f"{name}/{path.name}", reply | self._run(seed["run"], reply)
        if self._problems:
            raise IncompleteImport("\n  ".join(["Some of it is not imported.", *self._problems]))

    def _run(self, run_id: str, reply: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"run": self._session.get(f"/runs/{run_id}"), "snapshots": reply.get("snapshots", 0)}
        except Refused as error:
            # It is in the trash.
            if error.problem["status"] != HTTPStatus.NOT_FOUND:
                raise
            return {"run": {"id": run_id}}

    def _experiment(self, spec: ExperimentSpec) -> tuple[dict[str, Any], bool]:
        """The server's experiment and runs, and whether it was only now made."""
        info = layout.read_info(self._folder)
        seeds = list(dict.fromkeys([*spec.seeds, *layout.seeds_in(self._folder)]))
        project = self._labels.get("project", spec.project)
        changes = {"seeds": seeds, "project": project, "name": self._labels.get("experiment", spec.name)}
        # A folder of release 0.2.0 has no id, so it is known by where it is and what it holds.
        place = bytes(self._folder) + (self._folder / layout.SPEC_FILE).read_bytes()
        body = {
            "id": info.id if info else hashlib.sha256(place).hexdigest(),
            "spec": spec.model_dump(mode="json") | changes,
        }
        if (found := self._session.request("POST", "/imports/folders", body))["experiment"]:
            return found, False
        paths = (layout.seed_folder(self._folder, seed) for seed in seeds)
        code = next(filter(None, (self._send_code(spec, path) for path in paths)), None)
        inputs = {"code": code}
        if spec.dataset:
            dataset = self._find("dataset", spec.dataset, info.dataset if info else None)
            inputs["dataset"] = self._send_dataset(dataset, project)
        if spec.start_from:
            start = self._find("start_from", spec.start_from, self._folder / layout.START_FILE)
            with start.open("rb") as file:
                row = self._session.upload(
                    "/snapshots", "file", [(start.name, file)], project=project, code=code
                )
            inputs["start_from"] = row["id"]
        try:
            return self._session.request("POST", "/imports/folders", body | {"inputs": inputs}), True
        except Refused as error:
            if error.problem.get("traceback") is None or self._code:
                raise
            raise IncompleteImport(f"{error}\n  {CODE_HINT}") from None

    def _find(self, field: str, named: str, recorded: str | Path | None) -> Path:
        """An input of the spec, which names it as seen from where it trained."""
        path = Path(named).expanduser()
        beside = self._folder / path.name
        places = [*([Path(recorded)] if recorded else []), beside, path, self._folder.parent / path]
        if not (found := next(filter(Path.exists, places), None)):
            raise IncompleteImport(f"Its {field}, {named}, is not on this machine. Copy it to {beside}.")
        return found

    def _send_dataset(self, path: Path, project: str) -> str:
        stem = re.sub(r"[^a-z0-9]+", "-", path.stem.lower()).strip("-")[:36] or "dataset"
        with tempfile.TemporaryDirectory() as scratch:
            if path.is_dir():
                path = Path(shutil.make_archive(f"{scratch}/{stem}", "zip", path))
            # Named by its content, since an upload under a known name would be appended to that.
            name = f"{stem}-{hashlib.sha256(f'{project} {file_sha256(path)}'.encode()).hexdigest()[:12]}"
            with suppress(Refused):
                if self._session.get(dataset_path(name)):
                    return name
            with path.open("rb") as file:
                self._session.upload("/datasets", "file", [(path.name, file)], name=name, project=project)
        return name

    def _send_code(self, spec: ExperimentSpec, seed_path: Path) -> str | None:
        """Gives the hash of the code that the seed last trained with, if it has any."""
        source = self._code or seed_path / layout.CODE_FILE
        if not (spec.runs_own_code and source.exists()):
            return None
        if (key := str(source) if self._code else file_sha256(source)) not in self._sent_code:
            with tempfile.TemporaryFile() as zipped:
                if source.is_dir():
                    fields = pack(source, zipped, self._session.get("/code")["max_bytes"])
                else:
                    fields = {}
                    with source.open("rb") as file:
                        shutil.copyfileobj(file, zipped)
                as_is = source.is_dir() or not self._code
                row = self._session.upload("/code", "file", [("code.zip", zipped)], as_is=as_is, **fields)
            self._sent_code[key] = row["sha256"]
        return self._sent_code[key]

    def _import_seed(
        self, spec: ExperimentSpec, path: Path, seed: dict[str, Any], reply: dict[str, Any]
    ) -> None:
        # Before the metrics are read, which then hold all that these snapshots cover.
        record = _record_now(path, spec)
        route, code = f"/runs/{seed['run']}/import", self._send_code(spec, path)
        rows, sent = seed["rows"], 0
        while True:
            answer, rows = self._send_progress(route, path, record, code, rows)
            reply["points"] += answer["points"]
            reply["notes"] += answer["notes"]
            if not answer["wanted"]:
                break
            for saved in [saved for saved in record.snapshots if saved.step in answer["wanted"]]:
                sent += self._send_snapshot(route, path, saved)
                # Offered once, so that one that cannot be sent does not keep the run from its state.
                record.snapshots.remove(saved)
        reply["snapshots"] = sent
        if reply["outcome"] == "extended" and not (reply["points"] or sent):
            reply["outcome"] = "unchanged"

    def _send_progress(
        self, route: str, path: Path, record: RunRecord, code: str | None, known_rows: int
    ) -> tuple[dict[str, Any], int]:
        """Sends the rows from the server's last on, or if need be all. Gives the reply and their count."""
        skipped = max(known_rows - 1, 0)
        progress = {
            "record": record.model_dump(mode="json"),
            "code": code,
            "code_is_given": bool(self._code),
            "skipped_rows": skipped,
        }
        with tempfile.TemporaryFile() as metrics:
            count = 0
            lines = _whole_lines(path / layout.METRICS_FILE)
            metrics.write(next(lines, layout.METRICS_HEADER))
            for line in itertools.islice(lines, skipped, None):
                metrics.write(line)
                count += 1
            answer = self._session.upload_parts(
                route,
                [
                    ("progress", ("progress.json", io.BytesIO(json.dumps(progress).encode()))),
                    ("metrics", (layout.METRICS_FILE, metrics)),
                ],
            )
        if answer["needs_all_rows"]:
            return self._send_progress(route, path, record, code, 0)
        return answer, skipped + count

    def _send_snapshot(self, route: str, path: Path, saved: SavedSnapshot) -> bool:
        name = f"step-{saved.step}.zip"
        try:
            with (path / name).open("rb") as file:
                self._session.upload(f"{route}/snapshots", "file", [(name, file)], number=saved.number)
        except FileNotFoundError:
            # The trainer has just deleted it, as `snapshots.keep` asks.
            return False
        except Refused as error:
            if error.problem["status"] not in (
                HTTPStatus.UNPROCESSABLE_ENTITY,
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            ):
                raise
            self._problems.append(f"{path.name}/{name}: {error}")
            return False
        return True


def _record_now(path: Path, spec: ExperimentSpec) -> RunRecord:
    """The seed's record, with the snapshots that it has now. Of release 0.2.0, only those can tell."""
    on_disk = layout.snapshots_in(path)
    record = layout.read_record(path) or RunRecord(steps=spec.steps)
    for snapshot in reversed(on_disk.values()):
        # The server names one that is damaged.
        with suppress(SnapshotError):
            if record.final_step is None:
                record.catch_up(SnapshotFile(snapshot))
            break
    numbers = {saved.step: saved.number for saved in record.snapshots}
    record.snapshots = [
        SavedSnapshot(step, numbers.get(step, place)) for place, step in enumerate(on_disk, 1)
    ]
    return record


def _whole_lines(path: Path) -> Iterator[bytes]:
    """Without the last, if the trainer is in the middle of it. None for a seed that has not begun."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        yield from itertools.takewhile(lambda line: line.endswith(b"\n"), file)
