"""The checks that plugin authors run must catch the faults that they name."""

import contextlib

import numpy as np
import pytest

from softsensor.api import CenterSelector, Optimizer
from softsensor.testing import check_center_selector, check_optimizer


def best_of(problem, rng):
    points = rng.uniform(problem.lower, problem.upper, (problem.budget, len(problem.start)))
    return points[problem.losses(points).argmin()]


def deaf(problem, rng):
    with contextlib.suppress(BaseException):
        return best_of(problem, rng)
    return problem.start


@pytest.mark.parametrize(
    "search, advice",
    [
        (lambda problem, rng: problem.upper + 1, "outside the bounds"),
        (lambda problem, rng: None, "finite numbers"),
        (lambda problem, rng: problem.start, "three quarters"),
        (lambda problem, rng: best_of(problem, np.random), "global generator"),
        (lambda problem, rng: best_of(problem, np.random.default_rng()), "two results"),
        (lambda problem, rng: problem.loss_and_gradient(problem.start) and problem.start, "no gr"),
        (deaf, "signal to stop"),
    ],
)
def test_a_faulty_optimizer_is_told_why(search, advice):
    class Faulty(Optimizer):
        def minimize(self, problem, rng):
            return search(problem, rng)

    with pytest.raises(AssertionError, match=advice):
        check_optimizer(Faulty())


@pytest.mark.parametrize(
    "choose, advice",
    [
        (lambda x, count: x[: count + 1], "1 to 12 rows"),
        (lambda x, count: x[:count] * np.nan, "not finite"),
        (lambda x, count: x[:count] * 0, "among the rows"),
        (lambda x, count: np.unique(x, axis=0)[np.arange(count)], "fewer distinct rows"),
    ],
)
def test_a_faulty_selector_is_told_why(choose, advice):
    class Faulty(CenterSelector):
        def select(self, x, y, count, rng):
            return choose(x, count)

    with pytest.raises(AssertionError, match=advice):
        check_center_selector(Faulty())
