"""A plain linear equation with delays, which a control system can work out by itself.

    output = constant + sum of gain * (a tag's mean over one window of the past)

It is fitted by least squares to the labs that the bundle remembers, with the output's own inputs,
its gains inside their bounds, and a constant for each grade.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.optimize import lsq_linear

from softsensor.backtest.report.wording import moment
from softsensor.model.bundle import Bundle
from softsensor.model.tags import needed_for
from softsensor.model.windows import Indices
from softsensor.tables import Array

MOST_TERMS, FEWEST_LABS = 8, 15
FITTED_SHARE = 0.7  # of the labs, the earliest, for the equation that is scored on the rest
TYPO = 15.0  # median errors; a lab that is further out is left out
LEAST_GAIN = 0.03  # share of the squared error that a term must remove


class Term(NamedTuple):
    tag: str
    gain: float
    near: float  # the window's ends, in seconds before now
    far: float

    def reading(self) -> str:
        if not self.far:
            return f"{self.tag} now"
        unit, size = ("s", 1) if self.near % 60 or self.far % 60 else ("min", 60)
        return f"{self.tag}, mean from {self.near / size:g} to {self.far / size:g} {unit} ago"


class Equation(NamedTuple):
    output: str
    constant: float
    terms: list[Term]
    rmse: float  # on later labs than those that it was then fitted to
    formulas: dict[str, str]  # of the calculated inputs that it needs
    # For each grade but the last lab's, when it was last sampled and what it adds to the constant.
    other_grades: list[tuple[float, float]]

    def lines(self) -> list[str]:
        signed = (
            f"{'-' if x.gain < 0 else '+'} {abs(x.gain):.7g} * ({x.reading()})" for x in self.terms
        )
        lines = [f"  {self.output} = {self.constant:.9g}", *(f"    {term}" for term in signed)]
        lines += [f"  where {name} = {text}" for name, text in self.formulas.items()]
        if self.other_grades:
            lines.append("  The constant is that of the last lab's grade. For another, add:")
        return lines + [
            f"    {step:+.7g} for the grade last sampled at {moment(time)} UTC"
            for time, step in self.other_grades
        ]


class _Inputs(NamedTuple):
    """For each feature, its tag and the bounds on its weight."""

    tag: Indices
    low: Array
    high: Array


def linear_equation(bundle: Bundle, output: str) -> Equation | None:
    """None if the bundle remembers too few labs."""
    index, windows = bundle.output_names.index(output), bundle.windows
    labs, grade = bundle.memory[index], bundle.outputs[index].structure.grade
    labs = labs[labs.measured & (labs.censored == 0)]
    if len(labs) < FEWEST_LABS:
        return None
    ids = np.rint(labs.x[:, grade]) if grade >= 0 else np.zeros(len(labs))
    last_sampled = dict(zip(ids.tolist(), labs.times.tolist(), strict=True))
    others = sorted(last_sampled.keys() - {ids[-1]}, key=lambda id: -last_sampled[id])
    levels = np.c_[np.ones(len(labs)), ids[:, None] == np.array(others)]
    x, y, inputs = labs.x, labs.values, _inputs(bundle, output)
    for _ in range(2):  # the first fit is itself pulled by a typing error
        errors = np.abs(_errors(levels, x, y, *_fit(levels, x, y, inputs)))
        kept = errors <= TYPO * np.median(errors) + 1e-9 * y.std()
        levels, x, y = levels[kept], x[kept], y[kept]
    split = int(FITTED_SHARE * len(y))
    earlier = _fit(levels[:split], x[:split], y[:split], inputs)
    rmse = float(np.sqrt(np.mean(_errors(levels[split:], x[split:], y[split:], *earlier) ** 2)))
    features, weights = _fit(levels, x, y, inputs)
    (constant, *steps), terms = weights[: levels.shape[1]].tolist(), []
    for feature, weight in zip(features, weights[levels.shape[1] :].tolist(), strict=True):
        tag = bundle.tags.each[windows.tag[feature]]
        ends = float(windows.near[feature]), float(windows.far[feature])
        if gain := float(f"{weight / tag.scale:.7g}"):
            terms.append(Term(tag.name, gain, *ends))
            constant -= gain * tag.offset
    calculated = {tag.name: tag.formula for tag in bundle.tags.each if tag.formula}
    needed = needed_for((term.tag for term in terms), calculated)
    formulas = {tag.name: tag.formula for tag in needed if tag.formula}
    grades = [(last_sampled[id], step) for id, step in zip(others, steps, strict=True)]
    return Equation(output, constant, terms, rmse, formulas, grades)


def _inputs(bundle: Bundle, output: str) -> _Inputs:
    """A feature that the output may not use, such as the grade's, has a weight from 0 to 0."""
    structure = bundle.outputs[bundle.output_names.index(output)].structure
    ends = np.outer([-1, 1], np.where(structure.free, np.inf, 0))
    for each in structure.bounded:
        bounds = np.array([each.low, each.high])
        if structure.log_between:  # those are on the log's scale, and the equation is not
            given = bundle.definition.output(output).gains.get(each.name, (0, np.inf))
            bounds = np.array(given) * bundle.tags.each[bundle.tags.columns[each.name]].scale
        ends[:, each.features] = bounds[:, None]
    return _Inputs(bundle.windows.tag, *ends)


def _errors(levels: Array, x: Array, y: Array, features: list[int], weights: Array) -> Array:
    return y - np.c_[levels, x[:, features]] @ weights


def _fit(levels: Array, x: Array, y: Array, inputs: _Inputs) -> tuple[list[int], Array]:
    """Forward selection of one window a tag, after those whose gain may not be zero. Then each is
    chosen again, given the others."""
    tag, low, high = inputs
    usable, required, chosen = (low < 0) | (high > 0), (low > 0) | (high < 0), list[int]()

    def best(among: np.ndarray, given: list[int]) -> tuple[int, float]:
        return _best(np.c_[levels, x[:, given]], x, y, among & ~np.isin(tag, tag[given]))

    for _ in np.unique(tag[required]):
        chosen.append(best(required, chosen)[0])
    least = max(LEAST_GAIN, 2 * np.log(x.shape[1] + 1) / len(y))  # what chance alone would remove
    while len(chosen) < MOST_TERMS and (found := best(usable, chosen))[1] > least:
        chosen.append(found[0])
    for k, feature in enumerate(chosen):
        among = tag == tag[feature] if required[feature] else usable
        chosen[k] = best(among, chosen[:k] + chosen[k + 1 :])[0]
    free = np.full(levels.shape[1], np.inf)
    # The solver needs room between the bounds, and a formula's gain has none.
    upper = np.where(high > low, high, np.nextafter(high, np.inf))
    ends = np.r_[-free, low[chosen]], np.r_[free, upper[chosen]]
    return chosen, lsq_linear(np.c_[levels, x[:, chosen]], y, ends, "bvls").x


def _best(design: Array, x: Array, y: Array, allowed: np.ndarray) -> tuple[int, float]:
    """The feature to add, and the share of the remaining squared error that it removes."""
    basis = orth(design)
    rest, errors = x - basis @ (basis.T @ x), y - basis @ (basis.T @ y)
    # A near copy of a chosen tag would get a huge gain from very little.
    sizes = (rest**2).sum(axis=0) + 1e-3 * len(y)
    shares = np.where(allowed, (errors @ rest) ** 2 / (sizes * (errors @ errors) + 1e-300), -1)
    return int(shares.argmax()), float(shares.max())
