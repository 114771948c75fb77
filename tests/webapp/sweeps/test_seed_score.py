"""A sweep's score of one seed. `reported` logs a run's values at steps 10, 20, 30 and so on."""

from math import nan

import pytest

from webapp.sweeps.ranking import NoScore, seed_score
from webapp.sweeps.spec import SearchSpec


def score(run, step=None, last=None):
    return seed_score(run, SearchSpec(space={"gamma": [0.9]}, metric="a", last=last), step)


def reason(run, step=None):
    with pytest.raises(NoScore) as error:
        score(run, step)
    return str(error.value)


def test_the_score_is_the_mean_of_the_last_values_up_to_the_first_at_or_past_the_step(reported):
    run = reported({"a": [1, 2, 6, 20]})
    assert [score(run, step) for step in (10, 11, 20, 99, None)] == [1, 2, 2, 20, 20]
    assert [score(run, 30, last) for last in (2, 3, 9)] == [4, 3, 3]
    assert score(reported({"a": [1e308, 1e308]}), last=2) == 1e308


@pytest.mark.parametrize("name", ["a", "episode/return", "eval/return"])
def test_a_return_that_was_not_finite_by_the_step_leaves_no_score(reported, name):
    run = reported({"a": [1, 2, 3]} | {name: [1, nan, 3]})
    assert score(run, 10) == 1
    assert reason(run, 20) == reason(run, 30) == reason(run) == f"had a {name} that is not finite."


def test_a_value_just_past_the_step_must_be_finite_too(reported):
    with pytest.raises(NoScore, match="had a a that is not finite"):
        score(reported({"a": [1, nan]}), 15, last=2)


def test_a_run_that_is_gone_failed_or_lacks_the_metric_has_no_score(reported):
    failed = reported({"a": [1]}, "failed")
    failed.error = "It diverged."
    runs = [None, failed, reported({"a": [1]}, "cancelled"), reported({"b": [1]})]
    assert list(map(reason, runs)) == ["was deleted.", "failed. It diverged.", "was cancelled.", "has no a."]
