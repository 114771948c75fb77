import numpy as np
import pytest

from rlcore.training.runtime import REVISION
from tests.rlcore.golden import runs

# CPUs round differently, and training amplifies that: by up to 6e-5 between AVX-512 and SSE kernels.
TOLERANCE = {"rtol": 1e-3, "atol": 1e-3}
CHANGED = "Training has changed. If that is meant, raise REVISION and run `make golden`."


@pytest.mark.parametrize("case", runs.CASES)
def test_training_computes_what_this_revision_always_did(case):
    expected = runs.stored(case) or {}
    assert expected.pop("revision", None) == REVISION, "No golden run is stored. Run `make golden`."
    numbers = runs.run(expected.pop("plan"))
    assert numbers.keys() >= expected.keys(), CHANGED
    for name, values in expected.items():
        tolerance = {"rtol": 0} if name.startswith("steps of") else TOLERANCE
        np.testing.assert_allclose(numbers[name], values, **tolerance, err_msg=f"{name}: {CHANGED}")
