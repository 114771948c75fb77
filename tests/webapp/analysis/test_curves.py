import csv
import io
import json
import math

import numpy as np
import pytest
import scipy

from tests.webapp.series import batch_of
from webapp.analysis import curves as curve_data
from webapp.analysis import estimates
from webapp.analysis.smoothing import smooth
from webapp.metrics.points import Points
from webapp.worker_interface.payloads import AttemptResult, Outcome


@pytest.fixture
def chart(client):
    def chart(name="a", **query):
        reply = client.get("/curves", {"name": name} | query)
        assert reply.status_code == 200, reply.text
        return json.loads(reply.content, parse_constant=pytest.fail)

    return chart


def test_smoothing_is_debiased_and_never_looks_ahead():
    assert smooth(np.full(500, 5.0), 0.99).tolist() == [5] * 500
    assert smooth(np.array([1000.0] + [0] * 99), 0.99)[9] == pytest.approx(95.54, abs=0.01)
    assert smooth(np.array([2, np.nan, 5]), 0.5).tolist() == pytest.approx([2, np.nan, 4], nan_ok=True)


def test_a_smoothed_series_and_its_first_tenth_agree(chart, reported):
    values = np.random.default_rng(0).normal(size=15_000).cumsum()
    whole, tenth = (reported({"a": part}) for part in (values, values[:1500]))
    lines = [chart(runs=run.id, smoothing=0.99)["lines"][0] for run in (whole, tenth)]
    thinned, full = (dict(zip(line["x"], line["y"], strict=True)) for line in lines)
    overlap = thinned.keys() & full.keys()
    assert len(overlap) > 100
    assert all(thinned[x] == full[x] for x in overlap)


@pytest.mark.parametrize("count", [5, 6, 9, 16])
@pytest.mark.parametrize("centre", ["iqm", "mean", "median"])
def test_a_band_is_what_scipy_gives(centre, count):
    values = np.random.default_rng(count).normal(size=count)
    statistic = {
        "iqm": lambda x, axis: scipy.stats.trim_mean(x, 0.25, axis),
        "mean": np.mean,
        "median": np.median,
    }[centre]
    theirs = scipy.stats.bootstrap([values], statistic, n_resamples=50_000, method="percentile", rng=1)
    band = estimates.band(values[None], centre)
    assert band.centre[0] == pytest.approx(statistic(values, axis=0))
    # Three standard errors of a percentile from 2,000 resamples.
    for end, percent in [(band.low[0], 2.5), (band.high[0], 97.5)]:
        least, most = np.percentile(theirs.bootstrap_distribution, [percent - 1.05, percent + 1.05])
        assert least - 1e-9 <= end <= most + 1e-9


def test_a_band_counts_its_seeds_at_each_step_and_extrapolates_none(chart, reported):
    for seed, (values, state) in enumerate(
        [([1] * 4, "succeeded"), ([2] * 3, "running"), ([6] * 2, "failed")]
    ):
        reported({"a": values}, state, experiment="e", seed=seed)
    reported({}, "failed", experiment="e", seed=3)
    (band,) = chart(centre="mean")["bands"]
    assert (band["x"], band["counts"]) == ([10, 20, 30, 40], [3, 3, 2, 1])
    assert (band["low"], band["centre"], band["high"]) == ([1] * 4, [3, 3, 1.5, 1], [6, 6, 2, 1])
    assert (band["runs"], band["seeds"], band["failed"]) == (4, 3, 2)


def test_seeds_that_end_a_moment_apart_do_not_make_the_centre_leap(chart, reported):
    reported({"a": [100] * 100}, experiment="e")
    reported({"a": [0] * 101}, experiment="e")
    assert set(chart()["bands"][0]["centre"]) == {50}


@pytest.mark.parametrize(
    ("seeds", "spread", "warned"),
    [(4, "range", False), (5, "95% CI", True), (9, "95% CI", True), (10, "95% CI", False)],
)
def test_few_seeds_get_a_range_and_some_a_warning(client, chart, reported, seeds, spread, warned):
    for seed in range(seeds):
        reported({"a": [seed]}, experiment="e", seed=seed)
    assert chart()["notes"] == [estimates.TOO_NARROW] * warned
    (row,) = csv.DictReader(io.StringIO(client.get("/curves.csv?name=a").getvalue().decode("utf-8-sig")))
    assert (row["statistic"], row["spread"], row["seeds"]) == ("IQM", spread, str(seeds))
    assert float(row["value"]) == pytest.approx((seeds - 1) / 2)


def test_zooming_fetches_the_points_that_the_whole_view_thinned_away(chart, reported):
    values = np.sin(np.arange(200_000))
    values[123_456] = 1000
    reported({"a": values})
    (whole,), (close,) = chart()["lines"], chart(left=1_000_000, right=1_001_000)["lines"]
    assert (len(whole["x"]) <= 2000, max(whole["y"]), whole["count"]) == (True, 1000, 200_000)
    assert close["y"] == values[99_998:100_101].tolist()


def test_non_finite_points_are_marked_also_under_a_band(chart, reported):
    reported({"a": [1, math.nan, math.inf, -math.inf, 2]}, experiment="e")
    reported({"a": [3] * 5}, experiment="e")
    drawn = chart()
    assert drawn["lines"][0]["nonFinite"] == {"x": [20, 30, 40], "text": ["NaN", "Infinity", "-Infinity"]}
    assert drawn["bands"][0]["counts"] == [2, 1, 1, 1, 2]


def test_the_axes_of_episodes_and_of_training_time(chart, run, start, reported):
    def points(steps, values):
        # The clock on the wall leaps, as over a pause, and must not show.
        return Points.of(steps, values, [1e9 + 1000 * step for step in steps])

    given = {
        "episode/return": points([4, 4, 9], [1, 2, 3]),
        "a": points([5, 10], [7, 8]),
        "time/seconds": points([10], [2]),
    }
    start(run).write(batch_of(given))
    assert chart("episode/return", x="episodes")["lines"][0]["x"] == [1, 2, 3]
    assert [chart(x=axis)["lines"][0]["x"] for axis in ("episodes", "time")] == [[2, 3], [1, 2]]
    outside = reported({"a": [1, 2]})
    assert chart(runs=outside.id, x="time")["lines"][0]["x"] == [1, 2]
    assert chart(x="episodes")["notes"] == ["Left out for logging no episodes: 1 of 2 runs."]


def test_a_fork_shows_its_parents_history_with_the_resumes_in_it(client, chart, run, start, save):
    for step in (10, 20, 30):
        job = start(run)
        job.write(batch_of({"a": Points.of([step], [step], [0])}))
        save(job, run, step, counts={"a": step // 10})
        job.finish_attempt(AttemptResult(outcome=Outcome.FAULT, message="Lost."))
    fork = client.post(
        f"/api/v1/snapshots/{run.snapshots.get(step=20).id}/fork", {}, "application/json"
    ).json()
    parent, child = (chart(experiments=experiment_id) for experiment_id in (run.experiment_id, fork["id"]))
    assert [(mark["x"], mark["kind"]) for mark in parent["marks"]] == [(10, "resumed"), (20, "resumed")]
    assert [(mark["x"], mark["kind"]) for mark in child["marks"]] == [(20, "forked"), (10, "resumed")]
    assert child["lines"][0]["y"] == [10, 20]


def test_a_methods_name_has_all_the_hyperparameters_that_differ(chart, submit, start):
    for gamma, clip_range in [(0.5, 0.1), (0.9, 0.3)]:
        run = submit(params={"gamma": gamma, "clip_range": clip_range})
        start(run).write(batch_of({"a": Points.of([1], [1], [0])}))
    assert sorted(line["label"] for line in chart(group="method")["lines"]) == [
        "ppo, clip_range=0.1, gamma=0.5, seed 0",
        "ppo, clip_range=0.3, gamma=0.9, seed 0",
    ]


def test_a_method_pools_experiments_and_counts_a_repeated_seed_once(chart, submit, start):
    for name, seed, gamma in [("a", 0, 0.5), ("b", 1, 0.5), ("c", 1, 0.5), ("d", 0, 0.9)]:
        start(submit(name=name, seeds=[seed], params={"gamma": gamma})).write(
            batch_of({"a": Points.of([1], [seed], [0])})
        )
    drawn = chart(group="method")
    assert [(band["label"], band["seeds"]) for band in drawn["bands"]] == [("ppo, gamma=0.5", 2)]
    assert [line["label"] for line in drawn["lines"]] == ["ppo, gamma=0.9, seed 0"]
    assert len(chart()["lines"]) == 4


def test_a_method_has_one_colour_of_its_own_on_every_environment(chart, reported):
    envs = [f"env{index}" for index in range(8)]
    for algorithm in ("ppo", "sac"):
        for env in envs:
            reported({"a": [1]}, algorithm=algorithm, env=env)
    colours = {tuple(line["colour"] for line in chart(group="method", env=env)["lines"]) for env in envs}
    assert colours == {(0, 1)}


@pytest.mark.parametrize("query", ["smoothing=1", "left=nan", "x=days", "q=nothing>3"])
def test_a_faulty_view_is_refused_by_name(client, query):
    reply = client.get(f"/curves?name=a&{query}")
    assert (reply.status_code, reply.json()["detail"].partition(":")[0]) == (422, query.partition("=")[0])


def test_a_method_with_one_seed_has_its_colour_on_every_environment(reported):
    runs = [reported({"eval/return": [1]}, experiment=env, algorithm="ppo", env=env) for env in ("a", "b")]
    view = curve_data.View(group="method")
    assert runs[0].colour != runs[1].colour
    assert [curve_data.chart(runs, "eval/return", view, env)["lines"][0]["colour"] for env in "ab"] == [
        runs[0].colour
    ] * 2
