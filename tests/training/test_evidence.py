import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from softsensor.training.evidence import Evidence, Hyperprior, Space
from softsensor.training.runs import JITTER

LABS = 40
cases = given(st.integers(0, 1000), st.sampled_from([Hyperprior(), Hyperprior(distance=None)]))


def problem(seed, hyperprior):
    rng = np.random.default_rng(seed)
    space = Space(np.tile(np.arange(3), 2), np.repeat(np.arange(2), 3), np.zeros(6), hyperprior)
    x, t = rng.normal(size=(LABS, 6)), np.cumsum(rng.exponential(size=LABS))
    y = np.sin(2 * x[:, 0]) + x[:, 4] + 0.2 * rng.normal(size=LABS)
    return space, (x, t, y, rng.uniform(1, 3, LABS)), 0.4 * rng.normal(size=len(space))


def covariance(scales, x, t, noisiness):
    n, gap = scales.hyper, np.abs(t[:, None] - t)
    fade = np.exp(-gap / n.drift_time)
    hidden = np.exp(-0.5 * cdist(x, x, "sqeuclidean", w=scales.distance)) * scales.distance.any()
    return (
        (1 + n.linear_drift * fade) * ((x * scales.linear) @ x.T)
        + (1 + n.rbf_drift * fade) * n.rbf * hidden
        + n.fast * np.exp(-gap / n.fast_time)
        + n.slow * np.exp(-gap / n.slow_time)
        + 1
        + np.diag((n.noise + JITTER) * noisiness)
    )


@settings(max_examples=20)
@cases
def test_the_loss_is_the_normal_density_of_the_labs(seed, hyperprior):
    space, (x, t, y, noisiness), point = problem(seed, hyperprior)
    density = multivariate_normal(cov=covariance(space.scales(point), x, t, noisiness)).logpdf(y)
    loss = Evidence(space, x, t, y, noisiness, LABS).fit(point)
    assert loss + 0.5 * LABS * np.log(2 * np.pi) == pytest.approx(-density, abs=1e-3)


@settings(max_examples=20)
@cases
def test_the_gradient_matches_differences(seed, hyperprior):
    space, data, point = problem(seed, hyperprior)
    loss = Evidence(space, *data, LABS // 2).loss_and_gradient
    steps = 3e-3 * np.eye(len(point))
    differences = [(loss(point + step)[0] - loss(point - step)[0]) / 6e-3 for step in steps]
    assert loss(point)[1] == pytest.approx(differences, abs=5e-3, rel=2e-3)


def test_left_out_errors_single_out_a_wrong_lab():
    space, (x, t, y, noisiness), point = problem(0, Hyperprior())
    y[17] += 8
    errors = Evidence(space, x, t, y, noisiness, LABS).left_out_errors(point)
    assert errors.argmax() == 17 and errors[17] > 5
