import pytest
from scipy.stats import mannwhitneyu

from benchmarks.seeds_needed import SHAPES, Simulation
from webapp.analysis.differences import differences, rank_sum


@pytest.mark.parametrize(
    ("ours", "theirs"), [([1, 5, 7, 9, 12], [0, 2, 3, 4, 6]), ([500, 500, 500, 90], [500, 80, 90, 20])]
)
def test_on_one_environment_it_is_the_mann_whitney_test(ours, theirs):
    found, expected = rank_sum([ours], [theirs]), mannwhitneyu(ours, theirs, method="asymptotic")
    assert (found.probability * len(ours) ** 2, found.p_value) == pytest.approx(tuple(expected))


def test_no_environments_scale_matters():
    ours, theirs = [[1, 2, 3], [10, 30, 50]], [[0, 0.5, 2.5], [5, 20, 25]]
    scaled = [[scores[0], [score**3 for score in scores[1]]] for scores in (ours, theirs)]
    assert rank_sum(*scaled) == rank_sum(ours, theirs)


def test_three_seeds_on_one_environment_support_nothing_and_equal_scores_never_will():
    (pair,) = differences({"worse": [[1, 2, 3]], "better": [[7, 8, 9]]})
    assert (pair.method, pair.probability, pair.supported, pair.more_seeds > 0) == ("better", 1, False, True)
    (pair,) = differences({"a": [[500] * 9], "b": [[500] * 9]})
    assert (pair.p_value, pair.supported, pair.more_seeds) == (1, False, None)


def test_p_values_are_corrected_for_all_pairs():
    low, high = [[1, 2, 3, 4]], [[5, 6, 7, 8]]
    assert differences({"low": low, "high": high})[0].supported
    first, second, last = differences({"low": low, "high": high, "twin": low})
    alone = rank_sum(low, high).p_value
    assert (first.p_value, second.p_value, last.p_value) == pytest.approx((3 * alone, 3 * alone, 1))
    assert not first.supported


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_in_simulation_false_claims_are_rare_and_the_seeds_needed_settle_four_in_five(shape):
    # The margins are three standard errors of so few trials.
    simulation = Simulation(shape, envs=3, trials=400)
    assert simulation.false_claims() < 0.05 + 0.033
    seeds = simulation.seeds_needed()
    assert simulation.power(2 * seeds // 3) < 0.8
    assert simulation.power(seeds) > 0.8 - 0.06
