"""Trains and scores one seed, in a folder that outlives the process."""

import csv
import hashlib
from pathlib import Path
from statistics import fmean

from filelock import FileLock
from pydantic import BaseModel

import rlcore
from rlcore.folder import RunFolder
from rlcore.runtime import REVISION
from rlcore.spec.plan import Plan

FRESH_EPISODES = 100
# No run has this seed, so none of these episodes helped to choose a snapshot.
FRESH_SEED = 2**32


class Scores(BaseModel):
    best: float
    final: float
    seconds: float


def _file(root: Path, plan: Plan) -> Path:
    """Changed settings, or a change to what training computes, lead to another."""
    digest = hashlib.sha256((REVISION + plan.model_dump_json()).encode()).hexdigest()[:12]
    return root / f"{plan.spec.algorithm}-{digest}" / "scores.json"


def stored(root: Path, plan: Plan) -> Scores | None:
    file = _file(root, plan)
    return Scores.model_validate_json(file.read_bytes()) if file.exists() else None


def score(root: Path, plan: Plan) -> None:
    file = _file(root, plan)
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_name(".lock")):
        if not file.exists():
            unfinished = file.with_suffix(".partial")
            unfinished.write_text(_trained(RunFolder(file.parent, plan)).model_dump_json())
            unfinished.replace(file)


def _trained(run: RunFolder) -> Scores:
    for _ in run.train():
        pass
    with (run.path / "metrics.csv").open() as metrics:
        points = [(row["name"], float(row["value"]), int(row["step"])) for row in csv.DictReader(metrics)]
    # Of equals, the latest.
    _, best = max((value, step) for name, value, step in points if name == "eval/return")
    snapshots = run.snapshots()
    fresh = {
        step: fmean(rlcore.evaluate(snapshots[step], episodes=FRESH_EPISODES, envs=20, seed=FRESH_SEED))
        for step in {best, max(snapshots)}
    }
    seconds = max(value for name, value, _ in points if name == "time/seconds")
    return Scores(best=fresh[best], final=fresh[max(snapshots)], seconds=seconds)
