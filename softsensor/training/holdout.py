"""Test a model on later labs as the runtime would meet them: predicted first, learned late."""

from typing import NamedTuple

import numpy as np

from softsensor.model.output import OutputModel, residual
from softsensor.model.predictor import Predictor
from softsensor.model.samples import Samples
from softsensor.tables import Array


class Trial(NamedTuple):
    errors: Array
    scores: Array  # each error's size over its predicted spread
    metrics: dict[str, float]


def hold_out(model: OutputModel, later: Samples, reported: Array, kept: np.ndarray) -> Trial:
    """`reported` has each later lab's report time. Only the `kept` ones are scored."""
    x, predictor = later.x, Predictor([model])
    unaided = predictor.predict(later.times, x)[0][:, 0]
    arrived = np.maximum.accumulate(np.maximum(reported, np.nextafter(later.times, np.inf)))
    known = np.searchsorted(arrived, later.times, side="right")
    predicted, spread, learned = np.empty(len(later)), np.empty(len(later)), 0
    for count in np.unique(known):
        model, learned = model.learn(later[learned:count]).model, count
        predictor, rows = Predictor([model], predictor), known == count
        values, variances = predictor.predict(later.times[rows], x[rows])
        predicted[rows], spread[rows] = (
            values[:, 0],
            np.sqrt(variances[:, 0] + model.usual_error**2),
        )
    errors, unaided_errors = (
        np.array([*map(residual, later.values, later.censored, each)])[kept]
        for each in (predicted, unaided)
    )
    squared, variance = float(np.mean(errors**2)), float(later.values[kept].var())
    metrics = {
        "rmse": squared**0.5,
        "mae": float(np.abs(errors).mean()),
        "r2": 1 - squared / variance if variance > 0 else float("nan"),
        "rmse_without_labs": float(np.sqrt(np.mean(unaided_errors**2))),
        "tested_labs": len(errors),
        "tested_from": float(later.times[0]),
    }
    return Trial(errors, np.abs(errors) / spread[kept], metrics)
