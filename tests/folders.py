"""Training folders in the states that a cluster leaves them in."""

import csv
import shutil
from pathlib import Path

from rlcore.snapshots.reader import SnapshotFile
from rlcore.training.folder import claim
from rlcore.training.folder_layout import snapshots_in
from tests.training import tiny_spec

# It saves and evaluates after every five iterations of 16 steps.
SPEC = tiny_spec(
    steps=400,
    params={"learning_rate": 1e-3},
    snapshots={"every": 80},
    evaluation={"every": 80, "episodes": 1},
)


def train_in(folder, spec, seed=None, killed_at=None):
    """A run that is killed saves nothing more, and keeps the rows that it has written."""
    with claim(folder, spec, seed) as runs:
        for run in runs:
            next((report for report in run.train() if report.step == killed_at), None)
    return runs


def outcome(seed_path):
    """The last weights and the curves, as `Api.outcome` has them."""
    curves = {}
    with (seed_path / "metrics.csv").open() as file:
        for row in (row for row in csv.DictReader(file) if not row["name"].startswith("time/")):
            steps, values = curves.setdefault(row["name"], ([], []))
            steps.append(int(row["step"]))
            values.append(float(row["value"]))
    return SnapshotFile(snapshots_in(seed_path).popitem()[1]).manifest.weights_sha256, curves


def released_folder(parent):
    """As release 0.2.0 wrote it, and its spec. Seed 1 lacks its last snapshot, at step 160."""
    shutil.unpack_archive(Path(__file__).parent / "formats/folder-1/results.tar.xz", parent, filter="data")
    params = {"learning_rate": 1e-3, "clip_range": 0.2}
    spec = SPEC | {"steps": 160, "seeds": [0, 1], "snapshots": {"every": 80, "keep": "last"}}
    return parent / "results", spec | {"params": SPEC["params"] | params}
