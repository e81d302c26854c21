import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import truncnorm

from softsensor.model.rls import HUBER, Prior, Weights


def taught(prior, basis, times, values, **options):
    weights = Weights.from_prior(prior)
    for phi, elapsed, y in zip(basis, np.diff(times, prepend=times[0]), values, strict=True):
        weights.learn(prior, phi, elapsed, y, **options)
    return weights


def problem(seed, size, labs):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.exponential(size=labs))
    return rng, rng.normal(size=(labs, size)), times, rng.normal(size=labs)


sizes = given(st.integers(0, 1000), st.integers(1, 12), st.integers(1, 60))


@sizes
def test_steady_weights_equal_the_batch_ridge_solution(seed, size, labs):
    rng, basis, times, y = problem(seed, size, labs)
    prior = Prior(rng.uniform(0.1, 10, size), np.zeros(size), 0.3)
    weights = taught(prior, basis, times, y)
    covariance = np.linalg.inv(basis.T @ basis / 0.3 + np.diag(1 / prior.variance))
    assert weights.mean == pytest.approx(covariance @ basis.T @ y / 0.3, abs=1e-9)
    assert weights.covariance == pytest.approx(covariance, abs=1e-9)


@sizes
def test_drifting_weights_equal_the_batch_posterior_at_uneven_times(seed, size, labs):
    rng, basis, times, y = problem(seed, size, labs)
    prior = Prior(rng.uniform(0.1, 10, size), rng.choice([0, 0.02, 0.5], size), 0.3)
    together = prior.variance * np.exp(-np.abs(times[:, None] - times)[..., None] * prior.rate)
    kernel = np.einsum("iw,jw,ijw->ij", basis, basis, together) + 0.3 * np.eye(labs)
    expected = (together[-1] * basis).T @ np.linalg.solve(kernel, y)
    assert taught(prior, basis, times, y).mean == pytest.approx(expected, abs=1e-8)


def test_forgetting_equals_exponentially_weighted_least_squares():
    _, basis, times, y = problem(0, 5, 400)
    prior = Prior(np.full(5, 1e4), np.zeros(5), 1.0, forgetting=0.95)
    weighted = basis.T * 0.95 ** np.arange(400)[::-1]
    expected = np.linalg.solve(weighted @ basis, weighted @ y)
    assert taught(prior, basis, times, y).mean == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("rate", "forgetting"), [(0.01, 1.0), (0.0, 0.95)])
def test_a_long_quiet_spell_winds_nothing_up_and_a_step_is_then_followed(rate, forgetting):
    prior = Prior(np.ones(6), np.repeat([0, rate], 3), 0.01, forgetting)
    phi, weights = np.array([1, 0.5, -2, 1, 0.5, -2.0]), Weights.from_prior(prior)
    for _ in range(100_000):
        weights.learn(prior, phi, 1.0, 1.0)
    spectrum = np.linalg.eigvalsh(weights.covariance)
    assert spectrum[0] > -1e-12 and spectrum[-1] < 1.1
    for _ in range(100):
        weights.learn(prior, phi, 1.0, 2.0)
    assert weights.mean @ phi == pytest.approx(2.0, abs=0.02)


@pytest.mark.parametrize("limit", [-1.0, 0.5, 6.0])
def test_a_censored_lab_gives_the_moments_of_the_cut_distribution(limit):
    prior = Prior(np.ones(1), np.zeros(1), 1e-12)
    weights = taught(prior, np.ones((1, 1)), np.zeros(1), [limit], censored=-1)
    mean, variance = truncnorm(-np.inf, limit).stats()
    assert (weights.mean[0], weights.covariance[0, 0]) == pytest.approx((mean, variance), abs=1e-6)


def test_the_pull_of_a_wild_lab_is_bounded():
    prior = Prior(np.ones(1), np.zeros(1), 1.0)
    wild, wilder = (
        taught(prior, np.ones((1, 1)), np.zeros(1), [y], usual_error=1.0).mean[0]
        for y in (100.0, 1e6)
    )
    assert wild == pytest.approx(wilder) and 0 < wild < HUBER
