"""The model of one output: a few members, mixed by their recent errors, and how labs update it.

A model is immutable. Its state depends only on the labs it was given, in order of sample time,
so going back to an earlier model and learning again undoes a lab exactly.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from softsensor.formats.codec import stored
from softsensor.model.bank import Bank
from softsensor.model.compiled import compiled
from softsensor.model.correction import GAINS
from softsensor.model.imputation import variance_by_tag
from softsensor.model.member import Member
from softsensor.model.plausibility import DISAGREES, is_error_code
from softsensor.model.rls import JointWeights, Weights
from softsensor.model.samples import Samples
from softsensor.model.state import ModelState, mix
from softsensor.model.structure import Structure
from softsensor.model.updater import Updater
from softsensor.model.windows import Indices, Windows
from softsensor.tables import Array

NEAR_ZERO = 1.5  # deviations; labs that come this close to zero from above set a floor there
OVERCONFIDENCE = 1.5  # of a posterior whose prior was tuned on the same labs, in simulations
# Cached properties that follow the state.
_LEARNED = ("shares", "sensitivity", "usual_error", "error_within_composites")


@stored("output_model")
@dataclass(frozen=True, eq=False)
class OutputModel:
    name: str
    members: tuple[Member, ...]
    deviation: float  # of the labs in training
    tuned_through: float  # sample time of the last of them
    sensitivities: Array  # (members, features): the output's usual change for a unit change in each
    drift_variance: Array  # (members, 3) variance that drifting weights, fast and slow bias can add
    anchors: Array  # the members' weights when training ended
    past_errors: Array  # errors on labs held out in training; the level that drift is judged by
    past_scores: Array  # their sizes over the predicted spread; the first calibration
    past_values: Array  # what was predicted for each of `past_scores`; NaN if unknown
    state: ModelState
    learned_from: float  # sample time of the first lab that it was fitted to
    bounds: Array  # (2, features); the members see nothing beyond these
    gain_inputs: Array  # (tags that matter most, features): the correction's input for each
    level_limit: float  # what the level was before a retrain; a candidate may not start above it
    first_losses: Array  # each member's, on labs held out in training; none if unknown
    spiky: bool  # its labs have a heavy tail, so an error in an upset is no surprise
    structure: Structure

    def __post_init__(self) -> None:
        features = self.sensitivities.shape[1]
        used = [member.linear for member in self.members] + [self.state.domain.columns]
        used.append(np.array([len(self.structure.free) - 1, max(self.structure.grade, 0)]))
        if any(len(part) and not 0 <= part.min() <= part.max() < features for part in used):
            raise ValueError("a model refers to a feature that it does not have")
        weights, sizes = self.state.weights, tuple(len(x.prior.variance) for x in self.members)
        if not weights.fits(sizes) or self.anchors.shape != weights.mean.shape:
            raise ValueError("a model's weights do not fit its members")

    @cached_property
    def bank(self) -> Bank:
        return Bank.of(self.members)

    @cached_property
    def shares(self) -> Array:
        return mix(self.state.losses, self.state.weighed)

    @cached_property
    def sensitivity(self) -> Array:
        return self.shares @ self.sensitivities

    @cached_property
    def usual_error(self) -> float:
        return max(self.state.squared_error**0.5, 1e-6 * self.deviation)

    @cached_property
    def gain_shares(self) -> Array:
        """How a change in the gains is shared among `gain_inputs`: any may have begun to matter."""
        effects = (self.gain_inputs > 0) @ self.sensitivities.mean(axis=0) / self.deviation + 1e-9
        return effects**2 / (effects**2).sum() + 0.1 / max(len(effects), 1)

    def gate(self, shift: Array) -> Array:
        """c with c'[1, x] > 0 where x is nearer to the shifted range than to the trained one."""
        if not shift.any():
            return np.zeros(len(shift) + 1)
        normal = shift * (self.sensitivities.mean(axis=0) + 1e-9 * self.deviation)
        return np.r_[-normal @ (self.bounds.mean(axis=0) + shift / 2), normal]

    def floor(self, lowest: float) -> float:
        """The least that the output can be, given its lowest lab."""
        low, high = self.structure.range
        if low > -np.inf or high <= 0:
            return low
        near = 0 <= lowest < NEAR_ZERO * self.deviation
        return 0.0 if near or self.structure.log_between else -np.inf

    def is_impossible(self, value: float) -> bool:
        """Whether a lab result is an error code, or is clearly outside the output's range."""
        (low, high), margin = self.structure.range, DISAGREES * self.usual_error
        inside = low - margin <= value <= high + margin
        return not inside or is_error_code(value, self.state.centre, self.deviation)

    def alone(self, k: int) -> "OutputModel":
        """With only this member."""
        one, state = slice(k, k + 1), self.state
        weights = JointWeights.of([state.weights[k]])
        return replace(
            self, members=self.members[one], sensitivities=self.sensitivities[one],
            drift_variance=self.drift_variance[one], anchors=self.bank.split(self.anchors)[k],
            first_losses=self.first_losses[one],
            state=replace(state, weights=weights, losses=state.losses[one]),
        )  # fmt: skip

    def learnable(self, feature_stds: np.ndarray, windows: Windows) -> np.ndarray:
        """For each row, whether imputed inputs add too little error to spoil a lab."""
        tags, rows = int(windows.tag.max()) + 1, np.array(feature_stds, float, order="C")
        dependence = self.dependence(windows) if self.state.grades else self.sensitivity
        added = [variance_by_tag(dependence, windows.tag, row, tags).sum() for row in rows]
        return np.array(added) <= self.tolerance**2

    @cached_property
    def tolerance(self) -> float:
        """The error from imputed inputs that is too small to matter."""
        past = self.past_errors
        usual = float(np.sqrt(np.mean(past**2))) if len(past) else self.usual_error
        return max(0.5 * min(usual, self.deviation), 0.02 * self.deviation)

    def learn(self, samples: Samples) -> "UpdateResult":
        """Learn labs in order, each predicted first."""
        updater = Updater(self)
        errors = updater.learn(samples)
        return UpdateResult(self.with_state(updater.state()), np.array(errors), updater.keys)

    def with_state(self, state: ModelState) -> "OutputModel":
        """As `replace`, without checking again what has not changed."""
        model = object.__new__(OutputModel)
        kept = {name: value for name, value in vars(self).items() if name not in _LEARNED}
        vars(model).update(kept, state=state)
        if not len(self.past_errors):
            vars(model).pop("tolerance", None)
        return model

    def relearn(self, before: Samples, after: Samples) -> "UpdateResult":
        """The model as if it had been given the labs `after` in place of those `before`.

        Both are learned from the prior, and the weights move by the difference. That is exact if
        `before` is all that it learned; otherwise what older labs taught stays in the weights.
        """
        if not len(before):
            return self.learn(after)
        first = ModelState.at_prior(
            self.members, before, self.deviation, self.state.domain, len(self.gain_inputs)
        )
        first = replace(first, grades=self.state.grades, fixed_gains=self.state.fixed_gains)
        old, new = (replace(self, state=first).learn(labs) for labs in (before, after))
        states = self.state, old.model.state, new.model.state
        weights = [
            Weights.within(
                member.prior, now.estimate - was.estimate + will.estimate, will.covariance
            )
            for member, now, was, will in zip(
                self.members, *(state.weights for state in states), strict=True
            )
        ]
        state = replace(new.model.state, weights=JointWeights.of(weights), domain=self.state.domain)
        return replace(new, model=replace(self, state=state))

    def dependence(self, windows: Windows) -> Array:
        """`sensitivity`, raised for tags that the weights have since come to rely on."""
        state, moved = self.state, self.state.correction.mean[GAINS:] @ self.gain_inputs
        self.bank.add_slopes(state.weights.mean - self.anchors, self.shares * self._units, moved)
        found = _raised(self.sensitivity, moved, windows.tag, 2 * self.tolerance)
        if grades := self.state.grades:  # for a grade that is not known
            spread = np.std([each.bias for each in grades.known.values()] or 0.0)
            size = spread * self.structure.slope(self.state.centre)
            found[self.structure.grade] = max(size, 1.01 * self.tolerance)
        return found

    @cached_property
    def error_within_composites(self) -> float:
        """The error of the present value that averages out of a composite. It comes from doubt
        about the weights, above all about which window of a tag counts."""
        if (swings := self.structure.swings) is None:
            return 0.0
        steps = self.bank.split(self.bank.basis(swings) - self.bank.basis(0 * swings[:1]))
        variances = self._units**2 * [
            ((step @ weights.covariance) * step).sum(axis=1).mean()
            for step, weights in zip(steps, self.state.weights, strict=True)
        ]
        return OVERCONFIDENCE * max(float(self.shares @ variances), 0.0) ** 0.5

    @property
    def _units(self) -> Array:
        """About how far the output moves for one unit on each member's scale."""
        if self.structure.is_plain:
            return np.array(self.deviation)
        return self.bank.scales * self.structure.slope(self.state.centre)

    def movement(self, x: Array) -> float:
        """How far the weights have moved since training, seen at these features, over how far
        training expected them to move."""
        basis = self.bank.basis(x.clip(*self.bounds))
        now, then = (
            np.array([self.bank.predict(mean, phi, 0.0, 0.0, False) for phi in basis])
            for mean in (self.state.weights.mean, self.anchors)
        )
        moved = (now - then) @ self.shares
        allowed = 2 * self.shares @ self.drift_variance.sum(axis=1)
        allowed += np.mean(self.past_errors**2) + (1e-3 * self.deviation) ** 2
        return float(np.sqrt(np.mean(moved**2) / allowed))


@dataclass(frozen=True)
class UpdateResult:
    model: OutputModel
    errors: Array  # of each lab, before it was learned
    keys: list[int]  # of the labs learned, which may include some that were held before


@compiled
def _raised(sensitivity: Array, moved: Array, tag: Indices, least: float) -> Array:
    """Only for tags whose settled gain has moved by more than `least`."""
    lasting, out = np.zeros(tag.max() + 1), sensitivity.copy()
    for f in range(len(tag)):
        lasting[tag[f]] += moved[f]
    for f in range(len(tag)):
        out[f] += abs(moved[f]) if abs(lasting[tag[f]]) > least else 0.0
    return out
