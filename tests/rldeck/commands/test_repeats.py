"""`rldeck train` in a folder that `rldeck reproduce` wrote."""

import logging
from pathlib import Path

import pytest

from rlcore.snapshots.reader import SnapshotFile
from tests.training import tiny_spec

pytestmark = pytest.mark.local


def weights(result):
    return SnapshotFile(Path(result["snapshot"])).manifest.weights_sha256


def test_train_repeats_a_fork_and_seeds_of_which_one_was_extended(cli, deck, tmp_path, caplog):
    caplog.set_level(logging.INFO, "rlcore")
    spec = tiny_spec(steps=32, seeds=[0, 1], params={"learning_rate": "lin_0.01_to_0.001"})
    first, second = deck.wait(experiment := deck.submit(spec))
    fork = deck.fork(deck.snapshots(first)[0], {"gamma": 0.5}, steps=96, name="fork")
    deck.wait(deck.resume(second, steps=64))
    (forked,) = deck.wait(fork)
    ends = [deck.snapshots(run)[-1].weights_sha256 for run in (first, second, forked)]

    seeds = deck.reproduce(experiment, tmp_path / "seeds") / "spec.yaml"
    assert list(map(weights, cli("train", seeds, "--out", "a", "--json"))) == ends[:2]
    assert "Seed 1 has the run's weights at step 64." in caplog.text
    for edit, cause in [("params.gamma=0.1", "params: Is not what the run had"), ("seeds=[2]", "seed 2")]:
        assert cause in cli("train", seeds, "--out", "b", "--set", edit, code=1)

    # It is resumed from a snapshot of its own, whose points include the parent's.
    arguments = [deck.reproduce(fork, tmp_path / "fork") / "spec.yaml", "--set", "snapshots.every=32"]
    (result,) = cli("train", *arguments, "--out", "b", "--json")
    Path(result["snapshot"]).unlink()
    assert list(map(weights, cli("train", *arguments, "--out", "b", "--seed", "0", "--json"))) == ends[2:]
    steps = [int(row.split(",")[1]) for row in (tmp_path / "b/seed-0/metrics.csv").read_text().split()[1:]]
    assert min(steps) > 32
