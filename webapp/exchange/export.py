"""Every point of any runs, as CSV, Parquet or TensorBoard events. Pieces keep memory flat."""

import csv
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, Literal, NamedTuple

import numpy as np

from rlcore.logs import event_files
from webapp.core.ids import file_stem
from webapp.metrics import series
from webapp.metrics.points import Points
from webapp.runs.models import Run

FormatName = Literal["csv", "parquet", "tensorboard"]

ROWS_PER_GROUP = 2**18
_RUN_COLUMNS = ("run", "experiment", "label", "algorithm", "env", "seed", "state")


def as_text(cell: object) -> object:
    """Quotes a cell that begins like a formula, which a spreadsheet would run."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    return _written([as_text(cell) for cell in row] for row in rows)


def _written(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _pieces(run: Run, only: str | None) -> Iterator[tuple[str, Points]]:
    for name, count in series.counts(run.id).items():
        if only in (None, name):
            yield from zip(repeat(name), series.pieces(run.id, name, count))


def _run_columns(run: Run) -> list[Any]:
    return [
        run.id,
        run.experiment.name,
        run.label,
        run.spec.get("algorithm"),
        run.spec.get("env"),
        run.seed,
        run.state,
    ]


def csv_pieces(runs: Sequence[Run], only: str | None = None, about_runs: bool = True) -> Iterator[bytes]:
    # With a byte-order mark, Excel reads names as UTF-8.
    yield _written([[*_RUN_COLUMNS * about_runs, "name", "step", "value", "time"]]).encode(
        "utf-8-sig" if about_runs else "utf-8"
    )
    for run in runs:
        for name, points in _pieces(run, only):
            labels = [as_text(cell) for cell in (*_run_columns(run) * about_runs, name)]
            rows = zip(points.steps.tolist(), points.json_values(), points.times(), strict=True)
            yield _written((*labels, *row) for row in rows).encode()


class StreamBuffer(io.RawIOBase):
    """A file for a library to write to, from which what it has written so far can be taken."""

    def __init__(self) -> None:
        self._held = bytearray()

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        self._held += content
        return len(content)

    def take(self) -> bytes:
        taken, self._held = bytes(self._held), bytearray()
        return taken


def parquet_pieces(runs: Sequence[Run], only: str | None = None) -> Iterator[bytes]:
    # Only now, as it takes 60 MB that most web processes never need.
    import pyarrow as pa
    import pyarrow.parquet as pq

    text = pa.dictionary(pa.int32(), pa.string())
    labels: list[Any] = [(name, pa.int64() if name == "seed" else text) for name in (*_RUN_COLUMNS, "name")]
    numbers: list[Any] = [("step", pa.int64()), ("value", pa.float64()), ("time", pa.timestamp("ms", "UTC"))]
    schema = pa.schema(labels + numbers, {"specs": json.dumps({run.id: run.spec for run in runs})})
    buffer: Any = StreamBuffer()
    batches, held = [], 0
    with pq.ParquetWriter(buffer, schema, compression="zstd") as writer:
        for run in runs:
            for name, points in _pieces(run, only):
                same = pa.array(np.zeros(len(points), np.int32))
                columns = [
                    pa.array([cell], kind).take(same)
                    for cell, (_, kind) in zip([*_run_columns(run), name], labels, strict=True)
                ]
                columns += [
                    pa.array(points.steps),
                    pa.array(points.values),
                    pa.array(points.milliseconds, numbers[2][1]),
                ]
                batches.append(pa.record_batch(columns, schema=schema))
                if (held := held + len(points)) >= ROWS_PER_GROUP:
                    writer.write_table(pa.Table.from_batches(batches))
                    batches, held = [], 0
                    yield buffer.take()
        writer.write_table(pa.Table.from_batches(batches, schema))
    yield buffer.take()


def tensorboard_pieces(runs: Sequence[Run], only: str | None = None) -> Iterator[bytes]:
    """A zip file with a folder for each run."""
    buffer = StreamBuffer()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for run in runs:
            began = run.began or run.created.timestamp()
            folder = f"{file_stem(run.experiment.name, 'experiment')}/{file_stem(run.label, 'run')}-{run.id}"
            with archive.open(
                f"{folder}/events.out.tfevents.{int(began)}.rldeck", "w", force_zip64=True
            ) as file:
                file.write(event_files.opening(began))
                for name, points in _pieces(run, only):
                    with np.errstate(over="ignore"):
                        values = points.values.astype(np.float32).tolist()
                    rows = zip(points.steps.tolist(), values, points.times(), strict=True)
                    file.write(event_files.records(name, rows))
                    yield buffer.take()
    yield buffer.take()


class Format(NamedTuple):
    pieces: Callable[[Sequence[Run], str | None], Iterator[bytes]]
    content_type: str
    suffix: str


FORMATS = {
    "csv": Format(csv_pieces, "text/csv; charset=utf-8", ".csv"),
    "parquet": Format(parquet_pieces, "application/vnd.apache.parquet", ".parquet"),
    "tensorboard": Format(tensorboard_pieces, "application/zip", "-tensorboard.zip"),
}
