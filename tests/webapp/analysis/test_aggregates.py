from statistics import fmean, median

import numpy as np
import pytest

from webapp.analysis.aggregates import Sample, samples

# Four seeds on each of three environments, whose means are 0.25, 0.9 and 0.8.
SCORES = [[0.1, 0.4, 0.2, 0.3], [1.0, 0.5, 1.4, 0.7], [0.0, 0.6, 0.6, 2.0]]


def sample(scores, *arguments):
    return Sample(list(map(np.array, scores)), *arguments)


def stratified_resamples(scores, stream, count):
    """The lists of scores that `Sample` draws, written out."""
    rng = np.random.default_rng(stream)
    draws = [rng.multinomial(len(env), [1 / len(env)] * len(env), count) for env in scores]
    return [
        [np.repeat(sorted(env), times[index]).tolist() for env, times in zip(scores, draws, strict=True)]
        for index in range(count)
    ]


def interval(statistics):
    return pytest.approx(np.percentile(list(statistics), [2.5, 97.5]).tolist())


def test_point_estimates():
    result = sample(SCORES)
    assert result.iqm().value == pytest.approx((0.3 + 0.4 + 0.5 + 0.6 + 0.6 + 0.7) / 6)
    assert result.mean().value == pytest.approx(0.65)
    assert result.median().value == pytest.approx(0.8)
    assert result.optimality_gap().value == pytest.approx(5.6 / 12)


def test_the_profile_counts_runs_strictly_above_each_threshold():
    profile = sample(SCORES).profile(np.array([-1, 0, 0.5, 2]))
    assert [estimate.value for estimate in profile] == pytest.approx([1, 11 / 12, 6 / 12, 0])


def test_environments_weigh_the_same_whatever_their_number_of_seeds():
    result = sample([[0, 2], [0.2, 0.4, 0.6, 0.8]])
    assert result.mean().value == pytest.approx(0.75)
    # A sixth of the weight is cut from each end, which leaves 0 and 2 a twelfth each, and the rest an eighth.
    assert result.iqm().value == pytest.approx((2 / 12 + 2.0 / 8) / (2 / 3))
    assert result.optimality_gap().value == pytest.approx((0.5 + 0.5) / 2)


@pytest.mark.parametrize(
    ("name", "statistic"),
    [
        ("iqm", lambda envs: fmean(np.sort(envs, axis=None)[3:9])),
        ("mean", lambda envs: fmean(map(fmean, envs))),
        ("median", lambda envs: median(map(fmean, envs))),
        ("optimality_gap", lambda envs: 1 - fmean(min(score, 1) for env in envs for score in env)),
    ],
)
def test_an_interval_is_a_stratified_percentile_bootstrap(name, statistic):
    _, *ends = getattr(sample(SCORES, 3, 20), name)()
    assert ends == interval(map(statistic, stratified_resamples(SCORES, 3, 20)))


def test_probability_of_improvement_counts_a_tie_as_half_and_resamples_both_sides():
    def probability(ours, theirs):
        return fmean(
            fmean((x > y) + (x == y) / 2 for x in our_env for y in their_env)
            for our_env, their_env in zip(ours, theirs, strict=True)
        )

    ours, theirs = [[1, 2, 30], [0, 5]], [[2, 0], [1, 6, 7]]
    value, *ends = sample(ours, 0, 20).improvement_over(sample(theirs, 1, 20))
    assert value == pytest.approx((4.5 / 6 + 1 / 6) / 2)
    assert ends == interval(
        map(probability, stratified_resamples(ours, 0, 20), stratified_resamples(theirs, 1, 20))
    )


def test_methods_on_different_numbers_of_environments_cannot_be_compared():
    with pytest.raises(ValueError, match="shorter"):
        sample([[1, 2], [3, 4]]).improvement_over(sample([[1, 2]]))


@pytest.mark.parametrize(("sizes", "has_interval"), [((2, 3), True), ((2, 2), False), ((1, 9), False)])
def test_an_interval_needs_five_runs_and_two_on_each_environment(sizes, has_interval):
    small, large = (sample([range(size) for size in each], 0, 20) for each in (sizes, (5, 5)))
    for estimate in (small.iqm(), small.improvement_over(large), large.improvement_over(small)):
        assert (estimate.low is not None, estimate.high is not None) == (has_interval, has_interval)


@pytest.mark.parametrize(("seeds", "resamples"), [(5, 10_000), (100, 5000)])
def test_each_method_has_its_own_random_stream_and_many_runs_get_fewer_resamples(seeds, resamples):
    scores = [np.sqrt(np.arange(seeds)), np.log1p(np.arange(seeds))]
    expected = [Sample(scores, stream, resamples).mean() for stream in (0, 1)]
    assert [method.mean() for method in samples([scores, scores])] == expected
    assert Sample(scores, resamples=resamples).mean() == expected[0] != expected[1]
