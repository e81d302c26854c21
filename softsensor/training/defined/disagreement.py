"""Compare each bounded gain with what the labs alone would give."""

from typing import Any

import numpy as np

from softsensor.definition.schema import OutputDefinition
from softsensor.model.output import OutputModel
from softsensor.model.predictor import Predictor
from softsensor.model.samples import Samples
from softsensor.model.tags import Tags

CLEAR = 3.0  # deviations between the data's gain and the bound
STEP, PROBES = 0.25, 100


def bound_findings(
    model: OutputModel, labs: Samples, tags: Tags, given: OutputDefinition
) -> list[dict[str, Any]]:
    """Gains are averaged over the labs' operating points."""
    x, bank = labs[:: -(-len(labs) // PROBES)].x, model.bank
    values = Predictor([model]).predict(np.full(len(x), model.state.time), x).values[:, 0]
    slope, found = np.mean([model.structure.slope(each) for each in values]), []
    for each in (each for each in model.structure.bounded if not each.is_formula):
        move, figures = STEP * np.isin(np.arange(x.shape[1]), each.features), []
        steps = bank.split((bank.basis(x + move) - bank.basis(x - move)).mean(axis=0))
        for member, weights, step in zip(model.members, model.state.weights, steps, strict=True):
            step *= member.transform.scale / (2 * STEP)
            std = max(float(step @ weights.covariance @ step), 0.0) ** 0.5
            figures.append((step @ weights.mean, step @ weights.estimate, std))
        gain, free, std = model.shares @ np.array(figures)
        unit, (low, high) = slope / tags.each[tags.columns[each.name]].scale, given.gains[each.name]
        disagrees = bool(max(each.low - free, free - each.high) > CLEAR * std)
        gain, free = gain + each.through_formula, free + each.through_formula
        gains = {"gain": gain * unit, "data_gain": free * unit, "data_std": std * unit}
        found.append(
            {"input": each.name, "low": low, "high": high, "disagrees": disagrees}
            | {key: float(number) for key, number in gains.items()}
        )
    return found


def bound_warning(output: str, finding: dict[str, Any]) -> str:
    return (
        "{output}: the data give {input} a gain of {data_gain:.3g} ± {data_std:.2g}, outside its "
        "bounds [{low:g}, {high:g}]; the model keeps to the bounds. Under feedback control, "
        "data often show the controller's action and not the plant's."
    ).format(output=output, **finding)
