"""Work out formulas, a frame at a time. NaN stands for a result that is unknown or undefined."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from softsensor.definition.formula import Formula, Op
from softsensor.model.compiled import compiled, in_place
from softsensor.model.tags import Tags
from softsensor.tables import Array, Frames

STEP = np.dtype([("op", np.int64), ("column", np.int64), ("number", float)])


class Program(NamedTuple):
    """Formula k has the steps from `starts[k]` up to `starts[k + 1]`."""

    steps: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, formulas: Sequence[Formula | None], names: Sequence[str]) -> "Program":
        columns = {name: column for column, name in enumerate(names)}
        parts = [each.steps if each else () for each in formulas]
        rows = [(x.op, columns.get(x.tag, 0), x.number) for part in parts for x in part]
        return cls(np.array(rows, STEP), np.cumsum([0, *map(len, parts)]))


def calculate(formula: Formula, frames: Frames) -> Array:
    """For each frame. A tag that is empty counts as unchanged."""
    values = np.empty((len(frames), len(formula.tags) + 1))
    for column, readings in enumerate(frames.select(formula.tags).values.T):
        values[:, column] = held(readings)
    program = Program.of([*[None] * len(formula.tags), formula], formula.tags)
    fill(*program, np.array([len(formula.tags)]), values)
    return values[:, -1].copy()


def with_calculated(frames: Frames, tags: Tags) -> Frames:
    """These tags' columns, with the calculated ones filled in."""
    frames = frames.select(tags.names)
    if not tags.formulas:
        return frames
    values = frames.values.copy()
    sources = sorted({tags.columns[x] for each in tags.formulas.values() for x in each.tags})
    for column in sources:
        values[:, column] = held(values[:, column])
    fill(*program_of(tags), np.array(list(tags.formulas)), values)
    measured = [column for column in sources if column not in tags.formulas]
    values[:, measured] = frames.values[:, measured]
    return Frames(frames.times, tags.names, values)


def program_of(tags: Tags) -> Program:
    """A formula or none for each column, and then the running condition."""
    return Program.of([*map(tags.formulas.get, range(len(tags))), tags.condition], tags.names)


def held(values: Array) -> Array:
    known = np.isfinite(values)
    if known.all():
        return values
    return values[np.maximum.accumulate(np.where(known, np.arange(len(values)), known.argmax()))]


@compiled
def fill(steps: Any, starts: Any, columns: Any, values: Array) -> None:
    """Calculate these columns in this order, in place."""
    stack = np.empty(len(steps) + 2)
    for i in range(len(values)):
        for j in columns:
            values[i, j] = evaluate(steps, starts[j], starts[j + 1], values[i], stack)


@in_place
def evaluate(steps: Any, first: int, end: int, values: Array, stack: Array) -> float:
    top = -1
    for k in range(first, end):
        op = steps[k].op
        if op <= Op.TAG.value:
            top += 1
            result = values[steps[k].column] if op == Op.TAG.value else steps[k].number
        elif op < Op.ADD.value:
            result = _unary(op, stack[top])
        elif op < Op.IF.value:
            top -= 1
            result = _binary(op, stack[top], stack[top + 1])
        else:  # the branch that is not taken may be unknown
            top -= 2
            result = np.nan if np.isnan(stack[top]) else stack[top + (1 if stack[top] else 2)]
        stack[top] = result if np.isfinite(result) else np.nan
    return stack[0]


@compiled
def _unary(op: int, a: float) -> float:
    if op == Op.NEGATE.value or np.isnan(a):
        return -a
    if op == Op.NOT.value:
        return 1.0 * (a == 0)
    if op == Op.ABS.value:
        return abs(a)
    if op == Op.SQRT.value:
        return np.sqrt(a)
    if op == Op.EXP.value:
        return np.exp(a)
    return np.log(a) if op == Op.LOG.value else np.log10(a)


@compiled
def _binary(op: int, a: float, b: float) -> float:
    """One side can settle `and` and `or`, though the other is unknown."""
    if op == Op.AND.value and (a == 0 or b == 0):
        return 0.0
    if op == Op.OR.value and (abs(a) > 0 or abs(b) > 0):
        return 1.0
    if np.isnan(a) or np.isnan(b):
        return np.nan
    if op <= Op.SUBTRACT.value:
        return a + b if op == Op.ADD.value else a - b
    if op <= Op.DIVIDE.value:
        return a * b if op == Op.MULTIPLY.value else a / b
    if op == Op.POWER.value:
        return a**b
    if op <= Op.MAX.value:
        return min(a, b) if op == Op.MIN.value else max(a, b)
    if op <= Op.AT_MOST.value:
        return 1.0 * (a < b if op == Op.LESS.value else a <= b)
    if op <= Op.AT_LEAST.value:
        return 1.0 * (a > b if op == Op.MORE.value else a >= b)
    if op <= Op.UNEQUAL.value:
        return 1.0 * ((a == b) == (op == Op.EQUAL.value))
    return 1.0 * (op == Op.AND.value)
