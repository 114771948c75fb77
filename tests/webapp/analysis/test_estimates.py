import itertools
from math import nan
from statistics import fmean, median

import numpy as np
import pytest

from webapp.analysis.estimates import band, interquartile_mean


def iqm(values):
    cut = len(values) // 4
    return fmean(sorted(values)[cut : len(values) - cut])


CENTRES = {"iqm": iqm, "mean": fmean, "median": median}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([7], {"iqm": 7, "mean": 7, "median": 7}),
        ([9, 1, 2], {"iqm": 4, "mean": 4, "median": 2}),
        ([100, 1, 4, 2], {"iqm": 3, "mean": 26.75, "median": 3}),
        ([50, 1, 2, 3, 9, 11, -6], {"iqm": 5.2, "mean": 10, "median": 3}),
        ([100, 0, 1, 2, 3, 5, 10, 20], {"iqm": 5, "mean": 17.625, "median": 4}),
    ],
)
def test_each_centre(values, expected):
    centres = {name: band(np.array([values], float), name).centre[0] for name in expected}
    assert centres == pytest.approx(expected)
    assert interquartile_mean(values) == pytest.approx(expected["iqm"])


def test_no_values_have_no_iqm():
    assert interquartile_mean([]) is None


def test_below_five_seeds_the_band_is_the_range_of_those_that_have_a_value():
    values = np.array([[4, 1, 9, 2], [nan, 8, nan, 2], [nan, nan, 5, nan], [nan] * 4, [3, 0, nan, 3]])
    centre, low, high, seeds = band(values, "mean")
    np.testing.assert_allclose(centre, [4, 5, 5, nan, 2])
    np.testing.assert_equal([low, high, seeds], [[1, 2, 5, nan, 0], [9, 8, 5, nan, 3], [4, 2, 1, 0, 3]])


@pytest.mark.parametrize("centre", CENTRES)
def test_with_five_seeds_the_interval_comes_from_every_possible_resample(centre):
    rows = [[13.0, 1, 40, 2, 7], [0, -3, -11, -30, 5]]
    result = band(np.array(rows), centre)
    for row, low, high in zip(rows, result.low, result.high, strict=True):
        resampled = list(map(CENTRES[centre], itertools.product(row, repeat=5)))
        assert [low, high] == pytest.approx(np.percentile(resampled, [2.5, 97.5]))


@pytest.mark.parametrize("centre", CENTRES)
@pytest.mark.parametrize("count", [6, 13])
def test_with_more_seeds_the_interval_is_a_percentile_bootstrap_with_fixed_draws(centre, count):
    values = np.sqrt([2, 3, 11, 29, 71, 150, 331, 607, 991, 1601, 2503, 4001, 9001][:count])
    draws = np.random.default_rng(0).integers(count, size=(2000, count))
    resampled = list(map(CENTRES[centre], values[draws].tolist()))
    result = band(values[None, ::-1], centre)
    assert [result.low[0], result.high[0]] == pytest.approx(np.percentile(resampled, [2.5, 97.5]), rel=1e-9)


@pytest.mark.parametrize("value", [0.1, 0.7, -0.1, 1e308])
def test_rounding_never_takes_an_estimate_outside_its_values(value):
    for count in range(1, 13):
        assert interquartile_mean([value] * count) == value
        assert np.array(band(np.full((1, count), value), "mean")[:3]).tolist() == [[value]] * 3
