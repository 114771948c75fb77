"""Each run's final score. `reported` logs a run's values at steps 10, 20, 30 and so on."""

from math import inf, nan

import pytest

from webapp.analysis.scores import Cell, ScoreOptions, grid
from webapp.metrics import series
from webapp.metrics.models import Series
from webapp.metrics.points import Points


@pytest.fixture
def seed(reported):
    def seed(values, state="succeeded", metric="eval/return"):
        return reported({metric: values}, state, experiment="e", algorithm="ppo", env="a")

    return seed


@pytest.fixture
def trained(submit):
    """A run of the given budget that succeeded at the last of its steps."""

    def trained(budget, steps, values):
        run = submit(steps=budget, seeds=[budget])
        series.append(run.id, {"eval/return": Points.of(steps, values, steps)})
        run.state, run.step = "succeeded", max(steps)
        return run

    return trained


def only_cell(runs, **options):
    (row,) = grid(runs, ScoreOptions(**options)).cells.values()
    (cell,) = row.values()
    return cell


def test_a_score_is_the_mean_of_the_last_values_up_to_the_step(seed):
    runs = [seed([1, 2, 6, 20])]
    assert only_cell(runs) == Cell([20])
    assert only_cell(runs, last=3, step=30) == Cell([3])
    assert only_cell(runs, last=2, step=40) == Cell([13])
    assert (only_cell(runs, step=41), only_cell(runs, step=9)) == (Cell(unfinished=1), Cell(lacking=1))


def test_by_default_the_commonest_return_is_scored_and_episodes_by_their_last_hundred(seed):
    runs = [seed([5]), *(seed([1000] + [2] * 99 + [102], metric="episode/return") for _ in range(2))]
    assert grid(runs[:2], ScoreOptions())[:2] == ("eval/return", 1)
    assert only_cell([seed([1, 5], metric="eprewmean")]) == Cell([5])
    assert only_cell(runs) == Cell([3, 3], lacking=1)
    assert only_cell(runs, metric="eval/return") == Cell([5], lacking=2)


@pytest.mark.parametrize(
    ("scores", "metric"),
    [(["success_rate"] * 2, "eval/success_rate"), (["success_rate", "return"], "eval/return")],
)
def test_the_score_of_the_specs_is_used_if_they_agree(seed, scores, metric):
    runs = [seed([5]) for _ in scores]
    for run, score in zip(runs, scores, strict=True):
        run.plan["spec"]["evaluation"] = {"score": score}
    assert grid(runs, ScoreOptions()).metric == metric


def test_a_series_with_no_points_does_not_choose_the_metric(seed):
    run = seed([5], metric="episode/return")
    Series.objects.create(run=run, name="eval/return")
    assert grid([run], ScoreOptions()).metric == "episode/return"


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_run_fails_by_its_state_or_by_any_value_that_is_not_finite(seed):
    runs = [seed([-3, nan, 1, 1]), seed([inf, -inf]), seed([1e308, 1e308]), seed([-2, 4], "failed")]
    runs += [seed([7, 7], "running"), seed([8, 8], "cancelled")]
    assert only_cell(runs, last=2) == Cell(failed=4, unfinished=2)
    assert only_cell(runs, step=10) == Cell([-3, 1e308, -2, 7, 8], failed=1)
    assert grid(runs, ScoreOptions()).lowest == {"a": -3}


def test_points_are_ordered_by_step_and_then_by_arrival(trained):
    assert only_cell([trained(30, [30] * 40 + [10] * 40, range(80))]) == Cell([39])


def test_budgets_make_separate_rows_unless_runs_are_scored_at_one_step(trained):
    runs = [trained(20, [10, 20], [1, 2]), trained(30, [10, 30], [3, 4])]
    assert len(grid(runs, ScoreOptions()).cells) == 2
    assert only_cell(runs, step=10) == Cell([1, 3])


def test_a_run_that_stopped_early_counts_with_its_last_score_and_is_noted(trained):
    runs = [trained(100, [10, 20], [1, 2])]
    note = (
        "1 of the runs stopped early, and count with the score that they had then. "
        "The rule chose that moment by the score, so a fresh evaluation may differ."
    )
    assert only_cell(runs, step=50) == Cell([2])
    notes = [grid(runs, ScoreOptions(step=step)).notes for step in (None, 50, 20)]
    assert notes == [[note], [note], []]
    assert grid([trained(20, [20], [1])], ScoreOptions()).notes == []
