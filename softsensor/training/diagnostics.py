"""Say in plain words what looks wrong with a fitted model, and what to try."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from softsensor.model.member import Member
from softsensor.model.output import OutputModel
from softsensor.model.predictor import Predictor
from softsensor.model.rls import Weights
from softsensor.model.samples import Samples
from softsensor.tables import Array

LABS = 2000  # looked at, spread evenly over the history
RECENT_LABS = 300
ILL_CONDITIONED = 1e11  # leaves the weights about five digits
DEAD, DEAD_SHARE = 1e-3, 0.1  # a unit that never moves by this much, and the share to speak of
HUGE = 200.0  # on the output's scale
FLAT = 0.05  # of the output's deviation
# The later error is this many times the fitted one, and also this share of the output's deviation.
GAP, GAP_MATTERS = 3.0, 0.5


def diagnose(model: OutputModel, samples: Samples) -> Iterator[str]:
    """`samples` are the labs that the model was fitted to."""
    some = samples[:: -(-len(samples) // LABS)]
    for member, weights, share in zip(
        model.members, model.state.weights, model.shares, strict=True
    ):
        if share:
            faults = _faults(member, weights, some.x, len(samples))
            yield from (f"{model.name}: {fault}" for fault in faults)
    if np.ptp(samples.values) == 0:
        yield f"{model.name}: every lab gave the same result, so there is nothing to learn."
    elif _predicted(model, some).std() < FLAT * model.deviation:
        yield (
            f"{model.name}: the prediction is nearly flat, so the tags explain almost nothing. "
            "Check that the right tags are there, and the labs' times and time zone."
        )


def fitted_error(model: OutputModel, samples: Samples) -> float:
    """The RMSE on the latest of the labs that the model was fitted to."""
    recent = samples[-RECENT_LABS:]
    return float(np.sqrt(np.mean((_predicted(model, recent) - recent.values) ** 2)))


def gap(model: OutputModel, fitted: float, tested: float) -> Iterator[str]:
    if tested > max(GAP * fitted, GAP_MATTERS * model.deviation):
        yield (
            f"{model.name}: the error is {tested:.3g} on later labs but {fitted:.3g} on fitted "
            "ones. Either the plant changed, or the model has learned noise; if so, give it more "
            "labs, or fewer tags or --units."
        )


def merged(warnings: Iterable[str], outputs: Collection[str]) -> list[str]:
    """Say once what holds for several outputs."""
    about: dict[str, dict[str, None]] = {}
    for warning in warnings:
        name, _, rest = warning.partition(": ")
        names = about.setdefault(rest if name in outputs else warning, {})
        names |= {name: None} if name in outputs else {}
    return [f"{', '.join(names)}: {text}" if names else text for text, names in about.items()]


def _predicted(model: OutputModel, samples: Samples) -> Array:
    """With the weights as they are now, so that only the tags move it."""
    return Predictor([model]).predict(np.full(len(samples), model.state.time), samples.x)[0][:, 0]


def _faults(member: Member, weights: Weights, x: Array, labs: int) -> Iterator[str]:
    # A whitened layer's prior keeps it sound, and if it is dead, tuning found no use for it.
    if not member.layer or member.layer.whitener is not None:
        return
    units = slice(member.linear_terms, member.terms)
    # The condition number of the least-squares system: its size, times that of its inverse.
    size = labs * (member.layer.basis(x) ** 2).sum(axis=1).mean() / member.prior.noise
    if size * np.linalg.eigvalsh(weights.covariance[units, units])[-1] > ILL_CONDITIONED:
        yield (
            "the hidden layer is ill-conditioned: its units are so alike that noise decides "
            "their weights. Use more --ridge, a smaller --spread or fewer --units."
        )
    dead = np.ptp(member.layer.activations(x), axis=0) < DEAD
    if dead.mean() > DEAD_SHARE:
        yield (
            f"{dead.sum()} of {len(dead)} units are dead: no lab changes their response. "
            "Use another --spread or centre selector."
        )
    if (largest := np.abs(weights.mean[units]).max()) > HUGE:
        yield (
            f"the weights are huge (up to {largest:.3g} times the output's scale), so a small "
            "change in a tag can swing the prediction. Use more --ridge or a smaller --spread."
        )
