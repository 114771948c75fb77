import math

import numpy as np
import pytest

from tests.webapp.series import batch_of
from webapp.analysis.anomalies import detect_anomalies
from webapp.metrics.points import Points

NOISE = np.random.default_rng(0).normal(size=600)
RISE = np.minimum(np.arange(600) * 2.0, 500)


@pytest.mark.parametrize(
    ("metrics", "title"),
    [
        ({"episode/return": RISE + 60 * NOISE, "train/entropy": np.linspace(0.7, 0.3, 600)}, None),
        ({"episode/return": -200 + 50 * NOISE, "train/value_loss": RISE**2}, None),
        ({"episode/return": np.where(np.arange(600) // 50 == 7, 20, RISE)}, None),
        ({"train/entropy": np.linspace(1.4, 0, 600), "train/std": np.ones(600)}, None),
        ({"train/explained_variance": [math.nan, 1]}, None),
        ({"train/loss": [1, math.nan]}, "Values that are not finite."),
        ({"train/entropy": 0.7 * np.exp(-np.arange(600) / 50)}, "Collapsed entropy."),
        ({"train/entropy_loss": -0.7 * np.exp(-np.arange(600) / 50)}, "Collapsed entropy."),
        ({"episode/return": RISE, "train/q_value": np.exp(np.arange(600) / 40)}, "Exploding values."),
        ({"train/value_loss": np.exp(np.arange(600) / 20)}, "Exploding values."),
        ({"episode/return": np.where(np.arange(600) < 400, RISE, 30) + 20 * NOISE}, "The return collapsed."),
    ],
)
def test_anomalies_are_named_and_healthy_ones_are_not(reported, metrics, title):
    assert [anomaly.title for anomaly in detect_anomalies(reported(metrics))] == ([title] if title else [])


def test_a_collapse_offers_the_last_snapshot_from_before_it(client, submit, start, save):

    run = submit(snapshots={"keep": "all"})
    job, steps = start(run), np.arange(600)
    job.write(batch_of({"episode/return": Points.of(steps, np.where(steps < 400, RISE, 30), steps)}))
    _, before, _ = (save(job, run, step) for step in (200, 380, 410))
    assert (
        f'id="fork-before" class="button small" href="/snapshots/{before.id}/fork"'
        in client.get(f"/runs/{run.id}").text
    )
