"""Every point of a run, as CSV."""

import csv
import io
from collections.abc import Iterator

from webapp.metrics import series

ROWS_PER_PIECE = 4 * series.FULL_CHUNK


def csv_pieces(run_id: str, only: str | None = None) -> Iterator[bytes]:
    yield b"name,step,value,time\r\n"
    for name, count in series.counts(run_id).items():
        if only not in (None, name):
            continue
        # A spreadsheet would run a cell that begins like a formula.
        label = f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
        for start in range(0, count, ROWS_PER_PIECE):
            points = series.read(run_id, name, start, min(start + ROWS_PER_PIECE, count))
            rows = zip(points.steps.tolist(), points.json_values(), points.times(), strict=True)
            text = io.StringIO()
            csv.writer(text).writerows((label, *row) for row in rows)
            yield text.getvalue().encode()
