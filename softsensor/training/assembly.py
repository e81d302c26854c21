"""From members to an output's model: learn the labs, then measure what it depends on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softsensor.model.bank import Bank
from softsensor.model.correction import MOST_GAINS
from softsensor.model.domain import WATCHED, ApplicabilityDomain
from softsensor.model.member import Member
from softsensor.model.output import OutputModel
from softsensor.model.predictor import Predictor
from softsensor.model.rls import BIASES
from softsensor.model.samples import Samples
from softsensor.model.state import ModelState
from softsensor.model.structure import Structure
from softsensor.model.windows import Windows
from softsensor.tables import Array

PROBES = 48  # labs at which sensitivities are measured
GROSS_SPANS = 4


def deviation(values: Array) -> float:
    """The standard deviation, or a stand-in where every lab gave the same result."""
    size = float(np.abs(values).max())
    return float(values.std()) if np.ptp(values) > 1e-12 * size else 0.01 * size or 1.0


def believable(values: Array) -> np.ndarray:
    """False for values far outside the bulk, which would set the scale of everything else.

    They are left out of tuning only. The model still meets them, and holds or learns them.
    """
    low, high = np.quantile(values, [0.1, 0.9])
    margin = GROSS_SPANS * (high - low) or np.inf
    return (values >= low - margin) & (values <= high + margin)


def at_prior(
    name: str, members: Sequence[Member], samples: Samples, limits: Array, reach: float | Array
) -> OutputModel:
    """A model at its prior. `limits` holds the lowest and highest trained value of each
    feature, and the members see features up to `reach` times that range beyond it."""
    spread, x = deviation(samples.values), samples[-500:].x
    low, high = np.minimum(limits[0], x.min(axis=0)), np.maximum(limits[1], x.max(axis=0))
    domain = ApplicabilityDomain.around(low, high, np.zeros(0, np.int64), x)
    state = ModelState.at_prior(members, samples, spread, domain, gains=0)
    bank = Bank.of(tuple(members))
    none, margin = np.zeros(0), reach * (high - low + 1e-9)
    return OutputModel(
        name, bank.members, spread,
        tuned_through=float(samples.times[-1]), learned_from=state.time,
        sensitivities=np.zeros((len(members), x.shape[1])),
        anchors=state.weights.mean,
        drift_variance=spread**2 * np.array([*map(_drift_variance, members, bank.bases(x))]),
        past_errors=none, past_scores=none, past_values=none, state=state,
        bounds=np.array([low - margin, high + margin]), gain_inputs=np.zeros((0, x.shape[1])),
        level_limit=np.inf, first_losses=none, spiky=_is_spiky(samples.values),
        structure=Structure(np.ones(x.shape[1], bool)),
    )  # fmt: skip


def _is_spiky(values: Array) -> bool:
    low, high = np.quantile(values, [0.25, 0.75])
    return bool(np.mean(np.abs(values - (low + high) / 2) > 2.5 * (high - low)) > 0.01)


def _drift_variance(member: Member, basis: Array) -> Array:
    added = (basis**2).mean(axis=0) * member.prior.variance
    return np.r_[added[member.terms : -BIASES].sum(), added[-BIASES:-1]]


def with_sensitivities(model: OutputModel, samples: Samples, windows: Windows) -> OutputModel:
    """Record the weights as trained, the sensitivities, and the features to watch together."""
    each = np.array(
        [_sensitivity(model.alone(k), samples, windows) for k in range(len(model.members))]
    )
    sensitivity = (model.shares + 0.1) @ each  # the shares will change
    strongest = np.argsort(-sensitivity, kind="stable")
    one_a_tag = strongest[np.sort(np.unique(windows.tag[strongest], return_index=True)[1])]
    watched = one_a_tag[sensitivity[one_a_tag] > 0.1 * sensitivity.max()][:WATCHED]
    if model.structure.sample_window:  # composites do not show which patterns are usual
        watched = watched[:0]
    state, inputs = model.state, _gain_inputs(sensitivity, windows, model.structure.free)
    domain = ApplicabilityDomain.around(state.domain.low, state.domain.high, watched, samples.x)
    state = replace(state, domain=domain, correction=state.correction.resized(len(inputs)))
    anchors = state.weights.mean
    return replace(model, sensitivities=each, anchors=anchors, gain_inputs=inputs, state=state)


def shaped_like(model: OutputModel, like: OutputModel | None) -> OutputModel:
    """This model's weights, with the sensitivities and the domain that were measured on another."""
    if like is None:
        return model
    correction = model.state.correction.resized(len(like.gain_inputs))
    state = replace(model.state, domain=like.state.domain, correction=correction)
    return replace(like, members=model.members, state=state)


def _gain_inputs(sensitivity: Array, windows: Windows, free: np.ndarray) -> Array:
    """For the tags that matter most, their windows averaged by how much each matters."""
    tags = np.argsort(-np.bincount(windows.tag, sensitivity), kind="stable")
    tags = tags[np.isin(tags, windows.tag[free])][:MOST_GAINS]
    inputs = (windows.tag == tags[:, None]) * (sensitivity + 1e-3 * sensitivity.max() + 1e-300)
    return inputs / inputs.sum(axis=1, keepdims=True)


def _sensitivity(model: OutputModel, samples: Samples, windows: Windows) -> Array:
    """Each feature's usual effect, scaled so that a tag's features add up to the tag's effect.

    A tag's effect is the larger of a lasting shift's and of independent errors' in its windows.
    """
    recent = samples[-500:]
    x = recent[:: -(-len(recent) // PROBES)].x
    predictor, now = Predictor([model]), np.full(len(x), model.state.time)
    base = predictor.predict(now, x)[0][:, 0]
    steps = np.where(np.arange(len(x)) % 2, 0.5, -0.5)
    used = [m.linear for m in model.members] + [m.layer.columns for m in model.members if m.layer]
    slopes = np.zeros((len(windows), len(x)))
    for feature in np.unique(np.concatenate(used)):
        x[:, feature] += steps
        slopes[feature] = (predictor.predict(now, x)[0][:, 0] - base) / steps
        x[:, feature] -= steps
    each = np.sqrt((slopes**2).mean(axis=1))
    shifts = np.zeros((windows.tag.max() + 1, len(x)))
    np.add.at(shifts, windows.tag, slopes)
    effect = np.sqrt(np.maximum((shifts**2).mean(axis=1), np.bincount(windows.tag, each**2)))
    return each * (effect / np.maximum(np.bincount(windows.tag, each), 1e-300))[windows.tag]
