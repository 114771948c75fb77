"""Reads and writes stored series. A writer must hold its run's row lock."""

import functools
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
from django.db import connection
from django.db.models import QuerySet, Sum
from django.db.models.functions import Coalesce

from webapp.core.database import streamed_reads
from webapp.metrics import names
from webapp.metrics.downsampling import downsample
from webapp.metrics.models import Chunk, Series
from webapp.metrics.points import Points
from webapp.metrics.sketch import Sketch

FULL_CHUNK = 8192
# A full chunk's downsampled outlines, by field, coarsest first.
OUTLINES = {"outline": 64, "fine_outline": 512}
MERGE_AT = 32
CHUNKS_PER_PIECE = 4
CHUNKS_PER_FETCH = 32
NEVER_CUT = "system/"


def counts(run_id: str) -> dict[str, int]:
    return dict(Series.objects.filter(run=run_id).order_by("name").values_list("name", "count"))


def summaries(run_id: str, chosen: Collection[str]) -> dict[str, Series]:
    return {series.name: series for series in Series.objects.filter(run=run_id, name__in=chosen)}


def append(
    run_id: str, additions: Mapping[str, Points], known: dict[str, Series] | None = None
) -> dict[str, int]:
    """Gives the index at which each series' new points begin. `known` saves reading their `summaries`."""
    additions = {name: points for name, points in additions.items() if len(points)}
    known = (
        summaries(run_id, additions)
        if known is None
        else {name: known[name] for name in known.keys() & additions}
    )
    new = Series.objects.bulk_create(Series(run_id=run_id, name=name) for name in additions.keys() - known)
    chunks: list[Chunk] = []
    for series in [*known.values(), *new]:
        points, start = additions[series.name], series.count
        series.ordered_to = _ordered_to(series.ordered_to if start else int(points.steps[0]), points)
        series.count += len(points)
        series.non_finite += points.non_finite
        series.last_value = _last_value(points)
        if series.name in names.SKETCHED:
            series.sketch = Sketch.decode(series.sketch).plus(points).encode()
        if series.unmerged_chunks >= MERGE_AT or (
            series.unmerged_chunks and series.count // FULL_CHUNK > start // FULL_CHUNK
        ):
            # Every chunk before this index is full.
            start -= start % FULL_CHUNK
            unmerged_chunks = series.chunks.filter(start__gte=start)
            points, series.unmerged_chunks = Points.join([_decoded(unmerged_chunks), points]), 0
            unmerged_chunks.delete()
        chunks += _chunked(series, start, points)
        series.unmerged_chunks += series.count % FULL_CHUNK > 0
    Chunk.objects.bulk_create(chunks, batch_size=100)
    changed = ["count", "non_finite", "last_value", "ordered_to", "sketch", "unmerged_chunks"]
    # An upsert, since `bulk_update` spends a millisecond on each series to build its CASE.
    Series.objects.bulk_create(
        [*known.values(), *new], update_conflicts=True, update_fields=changed, unique_fields=["id"]
    )
    return {series.name: series.count - len(additions[series.name]) for series in [*known.values(), *new]}


def _chunked(series: Series, start: int, points: Points) -> Iterator[Chunk]:
    for offset in range(0, len(points), FULL_CHUNK):
        part = points[offset : offset + FULL_CHUNK]
        outlines = OUTLINES if len(part) == FULL_CHUNK else {}
        yield Chunk(
            series=series,
            start=start + offset,
            stop=start + offset + len(part),
            non_finite=part.non_finite,
            data=part.encode(),
            **{field: downsample(part, size).encode() for field, size in outlines.items()},
        )


def _last_value(points: Points) -> float | None:
    return float(points.values[-1]) if len(points) and math.isfinite(points.values[-1]) else None


def _ordered_to(before: int | None, points: Points) -> int | None:
    is_ordered = before is not None and (np.diff(points.steps, prepend=before) >= 0).all()
    return int(points.steps[-1]) if is_ordered else None


def _decoded(chunks: QuerySet[Chunk]) -> Points:
    return Points.join(map(Points.decode, chunks.values_list("data", flat=True)))


def _chunks(run_id: str, name: str) -> QuerySet[Chunk]:
    return Chunk.objects.filter(series__run=run_id, series__name=name)


def _in_binary(query: QuerySet[Chunk, Any]) -> list[Any]:
    """Runs a query in PostgreSQL's binary mode. Django's hexadecimal doubles the time to read a series."""
    if connection.vendor != "postgresql":
        return list(query)
    from psycopg import Cursor

    connection.ensure_connection()
    with connection.wrap_database_errors, Cursor(connection.connection) as cursor:
        return cursor.execute(*query.query.sql_with_params(), binary=True).fetchall()


def read(run_id: str, name: str, start: int = 0, stop: int | None = None) -> Points:
    """A range of a series. It is one query, so a concurrent merge or cut is seen whole or not at all."""
    chunks = _chunks(run_id, name).filter(stop__gt=start)
    rows = _in_binary(
        (chunks if stop is None else chunks.filter(start__lt=stop)).values_list("start", "data")
    )
    first = rows[0][0] if rows else start
    points = Points.join(Points.decode(data) for _, data in rows)
    return points[start - first : None if stop is None else stop - first]


def pieces(
    run_id: str, name: str, count: int, chunks: int = CHUNKS_PER_PIECE, first: int = 0
) -> Iterator[Points]:
    """The points from index `first` up to `count`, a few chunks at a time."""
    size = chunks * FULL_CHUNK
    for start in range(first - first % size, count, size):
        yield read(run_id, name, max(start, first), min(start + size, count))


def is_ordered(run_id: str, name: str) -> bool:
    return Series.objects.filter(run=run_id, name=name, ordered_to__isnull=False).exists()


def stored_chunks(run_id: str, name: str) -> Iterator[tuple[int, bytes | memoryview]]:
    """Each chunk's end and encoded points, from one query."""
    with streamed_reads():
        yield from _chunks(run_id, name).values_list("stop", "data").iterator(CHUNKS_PER_FETCH)


def first_non_finite(run_id: str, name: str) -> Points:
    """The series' first point that is not finite, or no point."""
    points = _decoded(_chunks(run_id, name).filter(non_finite__gt=0)[:1])
    return points[~np.isfinite(points.values)][:1]


def chart(run_id: str, name: str, limit: int, about: int, within: range | None = None) -> tuple[Points, int]:
    """At most `limit` points that show the shape of a series of `about` so many, and how many it has.

    `within` keeps to the chunks that lie wholly among these indices.
    """
    # Twice the points that are wanted, so that there are extremes to choose from.
    needed = -(-2 * limit * FULL_CHUNK // max(about, 1))
    field, size = next((level for level in OUTLINES.items() if level[1] >= needed), ("data", FULL_CHUNK))
    chunks = _chunks(run_id, name)
    if within:
        chunks = chunks.filter(start__gte=within.start, stop__lte=within.stop)
    rows = _in_binary(chunks.annotate(brief=Coalesce(field, "data")).values_list("start", "stop", "brief"))
    parts: list[Points] = []
    tail: list[Points] = []
    count = 0
    for start, count, brief in rows:
        (parts if count - start == FULL_CHUNK else tail).append(Points.decode(brief))
    # Thinned like the outlines, so that the newest points get no more than their share.
    newest = Points.join(tail)
    parts.append(downsample(newest, max(len(newest) * size // FULL_CHUNK, 5)))
    return downsample(Points.join(parts), limit), count


def cut(run_id: str, lengths: Mapping[str, int]) -> dict[str, int]:
    """Shortens each series to its entry in `lengths`, or to nothing, and gives the lengths that result."""
    for series in Series.objects.filter(run=run_id).exclude(name__startswith=NEVER_CUT):
        length = lengths.get(series.name, 0)
        if length < series.count:
            start = length - length % FULL_CHUNK
            kept = read(run_id, series.name, start, length)
            series.chunks.filter(start__gte=start).delete()
            Chunk.objects.bulk_create(_chunked(series, start, kept))
            series.count, series.unmerged_chunks = length, int(len(kept) > 0)
            series.non_finite = series.chunks.aggregate(total=Sum("non_finite", default=0))["total"]
            series.last_value = _last_value(last := read(run_id, series.name, max(length - 1, 0)))
            series.ordered_to = int(last.steps[-1]) if length and series.ordered_to is not None else None
            if series.name in names.SKETCHED:
                series.sketch = functools.reduce(
                    Sketch.plus, pieces(run_id, series.name, length), Sketch.empty()
                ).encode()
            series.save()
    return counts(run_id)


def copy(source_id: str, target_id: str, lengths: Mapping[str, int]) -> None:
    """Gives a fork its parent's history."""
    for name, length in lengths.items():
        if not name.startswith(NEVER_CUT):
            append(target_id, {name: read(source_id, name, stop=length)})
