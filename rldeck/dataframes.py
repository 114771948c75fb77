"""A Parquet export as a pandas DataFrame."""

import json
from pathlib import Path

import pandas
from pyarrow import parquet


def read(file: Path, with_hyperparameters: bool) -> pandas.DataFrame:
    table = parquet.read_table(file)
    points: pandas.DataFrame = table.to_pandas()
    if not with_hyperparameters:
        return points
    specs = json.loads(table.schema.metadata[b"specs"])
    # Lists become text, as pandas cannot group by them.
    by_run = pandas.json_normalize(list(specs.values())).map(
        lambda value: json.dumps(value) if isinstance(value, list) else value
    )
    by_run = by_run.set_axis(list(specs)).drop(columns=list(points.columns), errors="ignore")
    return points.join(by_run.reindex(points["run"]).set_axis(points.index))
