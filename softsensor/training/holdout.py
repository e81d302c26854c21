"""Test a model on later labs as the runtime would meet them: predicted first, learned late."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from softsensor.model.output import OutputModel
from softsensor.model.predictor import Predictor
from softsensor.model.samples import Samples
from softsensor.model.updater import LARGEST_LOSS, SCALE_MEMORY, residual
from softsensor.tables import Array, arrival_rows


class Trial(NamedTuple):
    errors: Array
    scores: Array  # each error's size over its predicted spread
    values: Array  # the predictions
    losses: Array  # each member's
    metrics: dict[str, float]


def hold_out(model: OutputModel, later: Samples, reported: Array, kept: np.ndarray) -> Trial:
    """`reported` has each later lab's report time. Only the `kept` ones are scored."""
    x, predictor = later.x, Predictor([model])
    unaided = predictor.predict(later.times, x)[0][:, 0]
    predicted, spread = np.empty(len(later)), np.empty(len(later))
    for rows, current in _as_labs_arrive(model, later, reported):
        predictor.serve(0, current)
        values, variances, unproven, _ = predictor.predict(later.times[rows], x[rows])
        predicted[rows] = values[:, 0]
        spread[rows] = np.sqrt(variances[:, 0] + unproven[:, 0] + current.usual_error**2)
    errors, unaided_errors = (
        np.array([*map(residual, later.values, later.censored, each)])[kept]
        for each in (predicted, unaided)
    )
    squared, variance = float(np.mean(errors**2)), float(later.values[kept].var())
    metrics = {
        "rmse": squared**0.5,
        "mae": float(np.abs(errors).mean()),
        "r2": 1 - squared / variance if np.ptp(later.values[kept]) else float("nan"),
        "rmse_without_labs": float(np.sqrt(np.mean(unaided_errors**2))),
        "tested_labs": len(errors),
        "tested_from": float(later.times[0]),
    }
    losses = _member_losses(model, later[kept])
    return Trial(errors, np.abs(errors) / spread[kept], predicted[kept], losses, metrics)


def _member_losses(model: OutputModel, labs: Samples) -> Array:
    """As the mixture counts them, but with each member on its own and no correction."""
    model = replace(model, state=replace(model.state, tail=np.inf))
    squared = np.array([model.alone(k).learn(labs).errors for k in range(len(model.members))]) ** 2
    ages = np.abs(np.subtract.outer(*[np.arange(len(labs))] * 2))
    scales = ((nearby := SCALE_MEMORY**ages) @ squared.T).min(axis=1) / nearby.sum(axis=1)
    return np.minimum(squared / (scales + 1e-300), LARGEST_LOSS).mean(axis=1)


def _as_labs_arrive(
    model: OutputModel, labs: Samples, reported: Array
) -> Iterator[tuple[slice, OutputModel]]:
    """Runs of labs, each with the model that has learned, in order, all reported before it."""
    arrival = arrival_rows(labs.times, labs.times, reported)
    complete, through = model, 0  # has learned the labs before the first that is still awaited
    learned = np.zeros(0, int)
    for first, end in pairwise(np.unique(np.r_[0, arrival, len(labs)])):
        known = np.flatnonzero(arrival <= first)
        if not np.array_equal(known[: len(learned)], learned):  # a late one belongs among them
            model, learned = complete, known[:through]
        if (unbroken := int((known == np.arange(len(known))).sum())) > through:
            model = complete = model.learn(labs[len(learned) : unbroken]).model
            through, learned = unbroken, known[:unbroken]
        model, learned = model.learn(labs[known[len(learned) :]]).model, known
        yield slice(first, end), model
