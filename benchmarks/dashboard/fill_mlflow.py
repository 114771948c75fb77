"""Writes finished runs straight into MLflow's tables, since its API would take a quarter of an hour."""

import random
import sys

from mlflow.store.tracking.dbmodels.models import SqlLatestMetric, SqlRun
from sqlalchemy import create_engine, insert


def main(database_url: str, count: str) -> None:
    names = ("eval/return", "episode/return", "episode/length", "train/entropy", "train/value_loss")
    ids, rng = [f"{index:032x}" for index in range(int(count))], random.Random(0)
    run_fields = {"experiment_id": 0, "status": "FINISHED", "name": "run", "user_id": "", "artifact_uri": ""}
    latest = [
        {"run_uuid": run_id, "key": name, "value": rng.uniform(0, 500)} for run_id in ids for name in names
    ]
    with create_engine(database_url).begin() as database:
        database.execute(insert(SqlRun), [run_fields | {"run_uuid": run_id} for run_id in ids])
        database.execute(insert(SqlLatestMetric), latest)


if __name__ == "__main__":
    main(*sys.argv[1:])
