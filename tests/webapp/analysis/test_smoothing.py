from math import inf, nan

import numpy as np
import pytest
import scipy

from webapp.analysis.smoothing import smooth


def test_each_value_is_a_mean_of_those_up_to_it_with_decaying_weights():
    expected = [8, (8 * 0.25 + 3) / 1.25, (8 * 0.0625 + 3 * 0.25 + 10) / 1.3125]
    assert smooth(np.array([8.0, 3, 10]), 0.25).tolist() == pytest.approx(expected)


def test_values_that_are_not_finite_stay_and_are_skipped():
    values = np.array([nan, 2, inf, 5])
    np.testing.assert_allclose(smooth(values, 0.5), [nan, 2, inf, 4])
    np.testing.assert_equal(values, [nan, 2, inf, 5])


@pytest.mark.parametrize(("values", "weight"), [([1.0, 5], 0), ([nan, inf], 0.5), ([], 0.5)])
def test_with_nothing_to_smooth_the_input_is_returned(values, weight):
    array = np.array(values)
    assert smooth(array, weight) is array


def test_a_constant_stays_exactly_constant():
    assert smooth(np.full(500, 0.1), 0.99).tolist() == [0.1] * 500


@pytest.mark.parametrize("weight", [0.6, 0.9999])
def test_a_long_series_equals_scipys_filter(weight):
    values = np.random.default_rng(0).normal(5, 1, 70_001)
    total, share = scipy.signal.lfilter([1 - weight], [1, -weight], [values, np.ones_like(values)])
    np.testing.assert_allclose(smooth(values, weight), total / share, rtol=1e-10)
