"""Reads the `metrics.csv` of a training folder, and compares it with a run's stored series."""

from collections import defaultdict
from typing import IO, Any, cast

import numpy as np
import pyarrow as pa
from pyarrow import csv
from pydantic import TypeAdapter, ValidationError

from rlcore.core.fields import LATEST_TIME, MAX_COUNT, MAX_SERIES
from rlcore.logs.parsed import UnreadableLog
from rlcore.spec.experiment import Label
from webapp.metrics import series
from webapp.metrics.points import Points

_COLUMNS = {
    "name": pa.dictionary(pa.int32(), pa.string()),
    "step": pa.int64(),
    "value": pa.float64(),
    "time": pa.float64(),
}
_NAME = TypeAdapter(Label)


def read(file: IO[bytes]) -> tuple[dict[str, Points], str | None]:
    """The points by series, and the name in the first row. Only one block of text is in memory at a time."""
    parts: dict[str, list[Points]] = defaultdict(list)
    first = None
    # With no null values, or "nan" would be one.
    options = csv.ConvertOptions(column_types=_COLUMNS, null_values=[])
    try:
        reader = csv.open_csv(file, csv.ReadOptions(use_threads=False), convert_options=options)
        if reader.schema.names != list(_COLUMNS):
            raise _unreadable(f"Its header must be {','.join(_COLUMNS)}")
        for batch in filter(len, reader):
            names = cast("pa.DictionaryArray[Any, Any]", batch["name"])
            steps, values, times = (batch[column].to_numpy() for column in ("step", "value", "time"))
            if not ((steps >= 0) & (steps <= MAX_COUNT) & (times >= 0) & (times <= LATEST_TIME)).all():
                raise _unreadable("A step or a time is out of range")
            points, indices = Points.of(steps, values, times), names.indices.to_numpy()
            first = first or _NAME.validate_python(names[0].as_py())
            for index, name in enumerate(names.dictionary.to_pylist()):
                parts[_NAME.validate_python(name)].append(points[indices == index])
                if len(parts) > MAX_SERIES:
                    raise _unreadable(f"It has over {MAX_SERIES:,} metrics")
    except ValidationError:
        raise _unreadable("A metric's name is empty, too long, or holds a NUL character") from None
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise _unreadable(str(error).replace("\0", "")[:200]) from None
    joined = {name: Points.join(parts.pop(name)) for name in list(parts)}
    # A snapshot covers the first rows, so their order matters. Only episodes may end out of order.
    for name, points in joined.items():
        if not name.startswith("episode/") and (np.diff(points.steps) < 0).any():
            raise _unreadable(f"The rows of {name} are out of order")
    return joined, first


def _unreadable(cause: str) -> UnreadableLog:
    return UnreadableLog(f"metrics.csv is not as rldeck train wrote it. {cause}.")


def common_length(run_id: str, name: str, points: Points, start: int = 0) -> int:
    """For how many points the stored series agrees with these, from its index `start` on.

    Times count too, so a row that was trained again after a kill differs even if its value is the same.
    """
    stored = series.read(run_id, name, start, start + len(points))
    points = points[: len(stored)]
    same_value = (stored.values == points.values) | (np.isnan(stored.values) & np.isnan(points.values))
    same = same_value & (stored.steps == points.steps) & (stored.milliseconds == points.milliseconds)
    return len(same) if same.all() else int(same.argmin())


def last_point(run_id: str, name: str, count: int) -> Points:
    """The last of the first `count` points of a series, or no point."""
    return series.read(run_id, name, max(count - 1, 0), count)
