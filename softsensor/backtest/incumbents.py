"""The estimates that a plant has already, as its definition names them: a tag, and a formula."""

from collections.abc import Iterator

import numpy as np

from softsensor.backtest.baselines import Series
from softsensor.definition.formula import parse, quoted
from softsensor.definition.schema import Definition
from softsensor.model.calculation import calculate
from softsensor.tables import Array, Frames

INCUMBENT, FORMULA = "The incumbent", "The formula"


def defined_series(definition: Definition, frames: Frames, output: str) -> Iterator[Series]:
    own = definition.output(output)
    for name, text in (
        (INCUMBENT, own.incumbent and quoted(own.incumbent)),
        (FORMULA, own.formula),
    ):
        if text:
            values = _values(text, definition, frames)
            yield Series(name, text, frames.times, values, also_with_bias=True)


def _values(text: str, definition: Definition, frames: Frames) -> Array:
    """There is none until each tag has had a reading. After that a missing one is held."""
    formula = parse(text).expanded(definition.formulas)
    begun = np.logical_or.accumulate(np.isfinite(frames.select(formula.tags).values)).all(axis=1)
    return np.where(begun, calculate(formula, frames), np.nan)
