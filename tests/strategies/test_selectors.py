import numpy as np
import pytest
from scipy.spatial.distance import cdist

from softsensor.strategies import softsensor_center_selectors
from softsensor.strategies.centers import KMeans, Random
from softsensor.strategies.greedy import Greedy
from softsensor.testing import check_center_selector

MIDDLES = 20.0 * np.array([(0, 0), (1, 0), (0, 1), (1, 1)])


def rng(seed=0):
    return np.random.default_rng(seed)


def clusters(rows):
    return MIDDLES[np.arange(rows) % 4] + rng().normal(size=(rows, 2))


def error_with(centres, x, y):
    basis = np.c_[np.exp(-0.5 * cdist(x, centres, "sqeuclidean")), np.ones(len(x))]
    return (((y - basis @ np.linalg.lstsq(basis, y)[0]) / y.std(axis=0)) ** 2).mean()


@pytest.mark.parametrize("name", softsensor_center_selectors())
def test_built_in_selectors_conform(name):
    check_center_selector(softsensor_center_selectors()[name]())


def test_random_centres_are_distinct_rows():
    x = MIDDLES.repeat(10, axis=0)
    assert sorted(map(tuple, Random().select(x, x, 9, rng()))) == sorted(map(tuple, MIDDLES))


@pytest.mark.parametrize("rows, batch", [(2000, 5000), (50_000, 400)])
def test_kmeans_finds_clusters_from_all_rows_or_from_batches(rows, batch):
    x = clusters(rows)
    assert cdist(MIDDLES, KMeans(batch=batch).select(x, x, 4, rng())).min(axis=1).max() < 0.25


def test_restarts_give_tighter_clusters():
    x = rng().random((300, 2))

    def looseness(restarts):
        found = (KMeans(restarts=restarts).select(x, x, 12, rng(seed)) for seed in range(5))
        return np.array([cdist(x, centres, "sqeuclidean").min(axis=1).sum() for centres in found])

    assert (looseness(6) <= looseness(1)).all() and looseness(6).sum() < looseness(1).sum()


def test_a_warm_start_keeps_live_centres_in_order_and_replaces_deserted_ones():
    x, live = clusters(800), np.r_[MIDDLES[[2, 0, 1]] + 0.5, [(900, -900)]]
    centres = KMeans().refine(x, x, 4, rng(), live)
    np.testing.assert_allclose(centres, MIDDLES[[2, 0, 1, 3]], atol=0.25)


def test_greedy_adds_the_unit_that_a_refit_of_all_outputs_would_choose():
    x = 5 * rng().random((60, 2))
    y = np.c_[np.sin(x[:, 0]), 1000 * np.cos(x[:, 1])]
    chosen = np.zeros((0, 2))
    for _ in range(5):
        chosen = min((np.r_[chosen, [row]] for row in x), key=lambda c: error_with(c, x, y))
    np.testing.assert_array_equal(Greedy().select(x, y, 5, rng()), chosen)


def test_greedy_stops_as_soon_as_the_goal_is_met():
    x = 6 * rng().random((300, 2))
    y = np.sin(x[:, :1]) * x[:, 1:]
    centres = Greedy(goal=0.01).select(x, y, 100, rng())
    assert error_with(centres, x, y) <= 0.01 < error_with(centres[:-1], x, y)
