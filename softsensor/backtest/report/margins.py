"""How far each gain could be from the model's, judged from its residuals on the labs it remembers.

The residuals are regressed on two things for each tag: its part of the prediction, which could be
too large or too small, and its mean over the model's reach, which could have a slow effect that the
model lacks. Together they give a correction to the gain, and the correction's standard error.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import stdtrit

from softsensor.model.bundle import Bundle
from softsensor.model.predictor import Predictor
from softsensor.tables import Array

CONFIDENCE = 0.95
SPARE_LABS = 5  # beyond one for each coefficient
# Residuals are clipped at this many times the size that nine in ten stay within, so that a mistyped
# lab does not set every margin.
CLIP = 4.0


def gain_margins(bundle: Bundle, output: str, gains: Mapping[int, float]) -> dict[int, float]:
    """For each tag's column: the size of the correction to its gain, plus that one's own margin."""
    index, windows = bundle.output_names.index(output), bundle.windows
    labs = bundle.memory[index][bundle.memory[index].censored == 0]
    spare = len(labs) - 2 * len(gains) - 2
    if not gains or spare < SPARE_LABS:
        return dict.fromkeys(gains, np.nan)
    predictor = Predictor([bundle.outputs[index]])
    now = labs.times[-1:].repeat(len(labs))
    x = labs.x
    predicted = predictor.predict(now, x)[0][:, 0]
    columns, effects = [np.ones(len(x))], np.zeros((len(gains), 1 + 2 * len(gains)))
    for row, (tag, gain) in enumerate(gains.items()):
        own = windows.tag == tag
        part = predicted - predictor.predict(now, np.where(own, x.mean(axis=0), x))[0][:, 0]
        slow = np.average(x[:, own], 1, (windows.far - windows.near)[own] + bundle.tags.period)
        effects[row, len(columns) : len(columns) + 2] = gain, 1 / bundle.tags.each[tag].scale
        columns += [part - part.mean(), slow - slow.mean()]
    residuals = labs.values - predicted
    residuals -= np.median(residuals)
    limit = CLIP * np.quantile(np.abs(residuals), 0.9)
    slopes, covariance = _regress(np.array(columns).T, residuals.clip(-limit, limit))
    errors = np.sqrt(((effects @ covariance) * effects).sum(axis=1))
    margins = np.abs(effects @ slopes) + stdtrit(spare, (1 + CONFIDENCE) / 2) * errors
    return dict(zip(gains, margins.tolist(), strict=True))


def _regress(x: Array, y: Array) -> tuple[Array, Array]:
    """Coefficients and their covariance, after the Cochrane-Orcutt transform y_i - r y_(i-1).

    Neighbouring labs err alike, with correlation r, and would otherwise count as fresh evidence.
    """
    left = y - x @ np.linalg.lstsq(x, y, rcond=None)[0]
    r = max(float(left[1:] @ left[:-1] / (left @ left + 1e-300)), 0.0)
    x, y = x[1:] - r * x[:-1], y[1:] - r * y[:-1]
    sizes = np.linalg.norm(x, axis=0) + 1e-150
    _, singular, axes = np.linalg.svd(x / sizes, full_matrices=False)
    # The floor leaves tags that cannot be told apart a huge variance; a pseudo-inverse gives none.
    root = axes.T / np.maximum(singular, 1e-4) / sizes[:, None]
    slopes = root @ (root.T @ (y @ x))
    variance = np.sum((y - x @ slopes) ** 2) / (len(y) - x.shape[1])
    return slopes, variance * root @ root.T
