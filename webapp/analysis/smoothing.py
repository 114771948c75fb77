"""An exponential moving average, corrected for its start as in Adam."""

import numpy as np
import scipy
from numpy.typing import NDArray


def smooth(values: NDArray[np.float64], weight: float) -> NDArray[np.float64]:
    """Smooths causally, so no result depends on a later value. Non-finite values stay, and are skipped."""
    finite = np.isfinite(values)
    if not (weight and finite.any()):
        return values
    seen = values[finite]
    total, share = scipy.signal.lfilter([1 - weight], [1, -weight], np.stack([seen, np.ones_like(seen)]))
    smoothed = values.copy()
    # Or rounding would make a constant wobble, and a chart would scale up the wobble.
    smoothed[finite] = np.clip(total / share, np.minimum.accumulate(seen), np.maximum.accumulate(seen))
    return smoothed
