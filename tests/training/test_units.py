import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from softsensor.training.members.rbf import needed_units


def explained(x, centres):
    """The kernel's mean variance at these rows, as far as these units give it."""
    hidden, gram = (np.exp(-0.5 * cdist(each, centres, "sqeuclidean")) for each in (x, centres))
    return np.sum(hidden.T * np.linalg.solve(gram + 1e-6 * np.eye(len(gram)), hidden.T)) / len(x)


@given(st.integers(0, 1000), st.integers(1, 6), st.floats(0.1, 3), st.floats(1e-4, 0.1))
def test_the_units_left_out_cost_no_more_than_is_allowed(seed, inputs, spread, allowed):
    x = spread * np.random.default_rng(seed).normal(size=(200, inputs))
    kept = needed_units(centres := x[:30], x, allowed, 3)
    assert len(set(kept)) == len(kept) >= 3
    assert explained(x, centres) - explained(x, centres[kept]) <= allowed + 1e-5


@pytest.mark.parametrize(("inputs", "spread", "count"), [(1, 0.3, 5), (10, 3.0, 30)])
def test_a_smooth_layer_keeps_the_fewest_and_a_rough_one_all(inputs, spread, count):
    x = spread * np.random.default_rng(0).normal(size=(200, inputs))
    assert len(needed_units(x[:30], x, 1e-3, 5)) == count
