from math import inf, nan

import numpy as np
import pytest

from webapp.analysis import lines


@pytest.fixture(autouse=True)
def small_grid(monkeypatch):
    monkeypatch.setattr(lines, "GRID_POINTS", 3)


def line(x, y):
    return lines.Line(np.array(x, float), np.array(y, float))


def test_values_at_one_x_are_averaged_without_those_that_are_not_finite():
    means = lines.means(line([1, 1, 1, 1, 1, 2, 5], [2, 3, 10, nan, inf, inf, 4]))
    np.testing.assert_equal(means, ([1, 2, 5], [5, nan, 4]))
    np.testing.assert_equal(lines.means(line([], [])), ([], []))


@pytest.mark.parametrize("value", [0.1, 0.7])
def test_the_mean_of_equal_values_is_exactly_that_value(value):
    assert lines.means(line([1] * 3 + [2], [value] * 3 + [9])).y.tolist() == [value, 9]


def test_a_long_line_is_averaged_over_equal_stretches_and_reaches_both_ends():
    # The stretches begin at 0, 4 and 8.
    means = lines.means(line([0, 1, 2, 4, 7, 8, 12], [1, 2, 6, 10, 20, 0, 8]))
    np.testing.assert_allclose(means, ([0, 1, 5.5, 10, 12], [3, 3, 15, 4, 4]))


def test_lines_are_interpolated_onto_all_their_steps_and_never_extrapolated():
    x, values = lines.aligned([line([0, 1, 4], [0, 2, 8]), line([2, 3, 10], [10, 20, 90])])
    assert x.tolist() == [0, 1, 2, 3, 4, 10]
    np.testing.assert_allclose(values.T, [[0, 2, 4, 6, 8, nan], [nan, nan, 10, 20, 30, 90]])


def test_too_many_steps_become_an_even_grid_with_each_lines_ends():
    x, values = lines.aligned([line([0, 1, 2, 4], [0, 2, 4, 8]), line([3, 7, 10], [20, 60, 90])])
    assert x.tolist() == [0, 3, 4, 5, 10]
    np.testing.assert_allclose(values.T, [[0, 6, 8, nan, nan], [nan, 20, 30, 40, 90]])


@pytest.mark.parametrize(
    ("first", "last", "kept"),
    [
        (103.9, 196.1, [103.9, 150, 196.1]),
        (104, 196, [100, 104, 150, 196, 200]),
        (103, 196, [103, 150, 196, 200]),
    ],
)
def test_an_end_with_fewer_seeds_is_trimmed_if_it_is_under_four_percent_of_the_span(first, last, kept):
    x = np.array([100, first, 150, last, 200], float)
    trimmed, values = lines.without_ragged_ends(x, np.column_stack([x, [nan, 1, 1, 1, nan]]))
    assert trimmed.tolist() == values[:, 0].tolist() == kept
