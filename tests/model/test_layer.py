import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softsensor.model.kernels import decay
from softsensor.model.layer import Layer

FORMULAS = {
    "gaussian": lambda r: np.exp(-(r**2) / 2),
    "multiquadric": lambda r: np.sqrt(1 + r**2),
    "inverse-multiquadric": lambda r: 1 / np.sqrt(1 + r**2),
    "thin-plate": lambda r: r**2 * np.log(r),
}


def some_layer(rng, kernel, mixed):
    columns, units = rng.permutation(9)[: rng.integers(1, 9)], rng.integers(1, 7)
    inputs = rng.integers(1, 6) if mixed else len(columns)
    mixing = rng.integers(-1, 2, (len(columns), inputs)) * 0.7 if mixed else None
    centres, widths = rng.normal(size=(units, inputs)), rng.uniform(0.5, 3, units)
    return Layer(columns, rng.uniform(0.1, 2, inputs), centres, widths, kernel, mixing=mixing)


@given(st.integers(0, 1000), st.sampled_from(list(FORMULAS)))
def test_layers_of_any_size_follow_their_formula(seed, kernel):
    rng = np.random.default_rng(seed)
    layer, x = some_layer(rng, kernel, mixed=seed % 2), rng.normal(size=(5, 9))
    r = np.linalg.norm(layer.scaled(x)[:, None] - layer.centres, axis=2) / layer.widths
    assert layer.activations(x) == pytest.approx(FORMULAS[kernel](r), abs=1e-9)


@given(st.floats(-270, 1))
def test_decay_is_the_exponential(q):
    assert decay(q) == pytest.approx(np.exp(q), rel=2e-12, abs=0)


def test_decay_is_exact_at_its_ends_and_keeps_nan():
    assert [decay(q) for q in (0.0, -300.0, -1e300, -np.inf)] == [1, 0, 0, 0]
    assert np.isnan(decay(np.nan))


def test_too_few_features_are_refused_rather_than_read_out_of_bounds():
    layer = Layer(np.array([5]), np.ones(1), np.zeros((1, 1)), np.ones(1))
    with pytest.raises(ValueError, match="needs 6 features"):
        layer.activations(np.zeros((2, 3)))
