import numpy as np

from rlcore.data.normalizer import RunningMoments


def test_running_moments_equal_those_of_all_rows_together():
    rows, moments = np.random.default_rng(0).normal(1e4, 3, (100, 2)), RunningMoments(2)
    for batch in np.split(rows, [1, 7, 60]):
        moments.update(batch)
    np.testing.assert_allclose([moments.mean, moments.variance], [rows.mean(0), rows.var(0)])
