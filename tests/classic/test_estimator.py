import numpy as np
import pytest

pytest.importorskip("sklearn")

from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from softsensor.errors import ConfigError
from softsensor.estimator import RBFRegressor
from tests.classic.tables import surface


@parametrize_with_checks([RBFRegressor(), RBFRegressor("woa-scales", budget=40)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_it_is_tuned_by_scikit_learns_tools():
    grid = {"units": [2, 40], "kernel": ["gaussian", "multiquadric"]}
    search = GridSearchCV(RBFRegressor("plain", random_state=0), grid, cv=3).fit(*surface())
    assert search.best_params_["units"] == 40 and search.score(*surface(seed=1)) > 0.98


def test_partial_fit_follows_a_change_with_the_same_layer():
    x, y = surface()
    estimator = RBFRegressor("plain", options={"forgetting": 0.97}, random_state=0).fit(x, y)
    centres, before = estimator.network_.layer.centres.copy(), estimator.score(x, y + 0.3)
    assert before < 0.8 and estimator.partial_fit(x, y + 0.3).score(x, y + 0.3) > 0.95
    np.testing.assert_array_equal(estimator.models_[0].members[0].layer.centres, centres)


def test_the_default_recipe_is_refused():
    with pytest.raises(ConfigError, match=r"softsensor\.train"):
        RBFRegressor("default").fit(*surface())
