import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softsensor.training.triangles import BLOCK, invert_root


def covariance(seed, size):
    x = np.random.default_rng(seed).normal(size=(size, 5))
    return x @ x.T + 1e-3 * np.eye(size)


@given(st.integers(0, 1000), st.integers(1, 3 * BLOCK))
def test_the_inverted_root_is_that_of_lapack(seed, size):
    matrix = covariance(seed, size)
    expected = np.linalg.inv(np.linalg.cholesky(matrix))
    invert_root(matrix)
    assert np.abs(np.tril(matrix) - expected).max() < 1e-6


@pytest.mark.parametrize("row", [0, 20, BLOCK + 5])
def test_a_matrix_with_no_root_ends_in_nan(row):
    matrix = covariance(0, 2 * BLOCK)
    matrix[row, row] = -1
    invert_root(matrix)
    assert np.isnan(matrix[-1, -1])
