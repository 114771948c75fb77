import numpy as np
import pytest

from webapp.analysis import ranking
from webapp.analysis.estimates import interquartile_mean
from webapp.runs import listing


@pytest.fixture
def scores(reported):
    """Noisy seeds, some of them tied, failed, diverged or unscored. It gives those that count."""
    rng, counted = np.random.default_rng(0), {}
    for name in map(str, range(14)):
        for score in np.minimum(rng.normal(rng.uniform(0, 10), 3, rng.integers(1, 7)), 9).round(1).tolist():
            fate = rng.choice(["succeeded", "failed", "diverged", "unscored"], p=[0.7, 0.1, 0.1, 0.1])
            values = {"diverged": {"gain": [np.nan, score]}, "unscored": {}}.get(fate, {"gain": [score]})
            reported(values, "failed" if fate == "failed" else "succeeded", experiment=name)
            counted.setdefault(name, []).extend([score] * (fate == "succeeded"))
    return counted


@pytest.mark.parametrize("few_runs", [0, 1000], ids=["by the index", "by sorting"])
def test_the_first_experiments_are_those_that_ranking_all_would_give(user, scores, monkeypatch, few_runs):
    monkeypatch.setattr(listing, "FEW_RUNS", few_runs)
    monkeypatch.setattr(ranking, "FIRST_RUNS_PER_EXPERIMENT", 1)
    levels = sorted(interquartile_mean(own) for own in scores.values() if own)
    for order, expected in {"gain": levels, "-gain": levels[::-1]}.items():
        runs = listing.runs(user, order)
        everything = ranking.leading(user, runs, order, 99)
        assert [one.level for one in everything] == expected + [None] * (len(scores) - len(levels))
        for count in (1, 3, 8, 14):
            assert ranking.leading(user, runs, order, count) == everything[:count]
