"""A gradient test on the small inputs would show nothing if their gradients were zero or NaN."""

import numpy as np
import pytest

from benchmarks import workloads
from tests.cases.oracle import finite_differences


@pytest.mark.parametrize("name", workloads.NAMES)
def test_small_inputs_give_a_finite_nonzero_gradient(name):
    gradient = finite_differences(getattr(workloads, name), workloads.small_inputs(name))
    assert np.isfinite(gradient).all()
    assert abs(gradient).max() > 1e-3
