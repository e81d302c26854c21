"""How one lab after another changes an output's model."""

from dataclasses import fields, replace
from itertools import repeat
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from softsensor.model import plausibility
from softsensor.model.compiled import compiled
from softsensor.model.correction import BIAS, GAINS, IMPUTED, REGIME
from softsensor.model.grades import FIRST_LABS, Grades
from softsensor.model.plausibility import DISAGREES, GROSS, LONGEST_RUN, SUPPORT, SWING_MEMORY
from softsensor.model.samples import Samples
from softsensor.model.state import ModelState, mix
from softsensor.tables import Array

if TYPE_CHECKING:
    from softsensor.model.output import OutputModel

MIX_MEMORY, SCALE_MEMORY, CENTRE_MEMORY = 0.99, 0.9, 0.993  # per lab
# The members' losses in training count for this many new labs.
TUNED_WORTH = 20
ERROR_MEMORY = 0.97
# One error counts for at most this many usual errors in the running averages. Mistyped labs then
# barely move them, yet if more than one lab in sixteen is far out, the usual error rises to fit.
CAP = 4.0
BASIS_ROWS = 128  # labs whose basis is computed at once
LEVEL_RISE = 1.015  # the most that one lab can raise the level by
REPEATED = 1.5  # deviations; a result this far out that is merely repeated counts as gross
VOUCHING_LABS = 12
SWITCH_RATE = 0.3  # the weight in the losses of a lab that only some members got right
LARGEST_LOSS = 30.0  # for one lab, where the mixture's is usually 1
# With a level above this share of the deviation, errors of several levels are common and pass by
# themselves. The members then follow them, and only gross ones open the correction.
NOISY = 0.22
LEAST_LEVEL = 0.01  # of the output's deviation
IMPUTED_DRIFT = (
    0.3  # of the usual squared error: the bias's drift with each lab that has imputed tags
)
_fields = attrgetter(*(each.name for each in fields(ModelState)))


def residual(value: float, censored: int, predicted: float) -> float:
    """A prediction on the right side of a detection limit has no error that we know of."""
    error = value - predicted
    return 0.0 if censored * error < 0 else error


@compiled
def _scored(
    losses: Array, weighed: int, scale: float, errors: Array, censored: int, rate: float
) -> tuple[Array, float]:
    shares, after, mean = mix(losses, weighed), losses.copy(), 0.0
    for k, error in enumerate(errors):
        after[k] = 0.0 if censored * error < 0 else error * error
        mean += shares[k] * after[k]
    scale += (1 - SCALE_MEMORY) * (mean - scale)
    for k, loss in enumerate(losses):
        after[k] = loss + rate * (min(after[k] / (scale + 1e-300), LARGEST_LOSS) - loss)
    return after, scale


@compiled
def _corrected(predicted: Array, phi: Array, weights: Array, losses: Array, weighed: int) -> float:
    """Add the correction to each member's prediction, and return their mixture."""
    added, mixed = 0.0, 0.0
    for k in range(len(phi)):
        added += phi[k] * weights[k]
    for k, share in enumerate(mix(losses, weighed)):
        predicted[k] += added
        mixed += share * predicted[k]
    return mixed


@compiled
def _inside(
    x: Array, bounds: Array, gain_inputs: Array, imputation: np.ndarray, phi: Array
) -> Array:
    """The features as the members see them. It fills in the rest of the correction's basis."""
    inside = np.empty(x.shape)
    for i in range(len(x)):
        phi[i, BIAS], phi[i, IMPUTED] = 1.0, imputation[i, 0]
        for f in range(x.shape[1]):
            inside[i, f] = min(max(x[i, f], bounds[0, f]), bounds[1, f])
        for k in range(len(gain_inputs)):
            total = 0.0
            for f in range(x.shape[1]):
                total += gain_inputs[k, f] * inside[i, f]
            phi[i, GAINS + k] = total
    return inside


class _Lab(NamedTuple):
    """A lab as the model sees it."""

    time: float
    value: float
    censored: int
    key: int
    x: Array  # its features, less the shift if they are at the new operating point
    phi: Array  # the correction's basis
    imputed_memory: float
    basis: Array  # the members'
    bias_only: bool
    grade: int  # its id, or 0


class Updater:
    """A working copy of a model's state."""

    def __init__(self, model: "OutputModel") -> None:
        self.model, self.keys = model, list[int]()
        state = self.start = model.state
        self.time, self.learned, self.weighed = state.time, state.learned, state.weighed
        self.weights = state.weights
        self.losses, self.squared_error, self.ar1 = state.losses, state.squared_error, state.ar1
        self.suspects, self.suspect_errors = state.suspects, state.suspect_errors
        self.centre, self.swing, self.lowest = state.centre, state.swing, state.lowest
        self.correction, self.agreement = state.correction, state.agreement
        self.level, self.tail, self.scale = state.level, state.tail, state.scale
        self.domain, self.vouched = state.domain, state.vouched
        self.grades, self.fixed_gains = state.grades, state.fixed_gains

    def state(self) -> ModelState:
        return ModelState(*_fields(self))

    def learn(self, samples: Samples) -> list[float]:
        """Each lab's error, before it was learned."""
        errors: list[float] = []
        while (first := len(errors)) < len(samples):
            part, shift = samples[first : first + BASIS_ROWS], self.correction.shift
            for row, lab in enumerate(self._read(part)):
                errors.append(self._consider(lab, part, row))
                if self.correction.shift is not shift:  # the rest must be read anew
                    break
        return errors

    def _read(self, samples: Samples) -> list[_Lab]:
        model, shift = self.model, self.correction.shift
        x, phi = samples.x, np.zeros((len(samples), GAINS + len(model.gain_inputs)))
        if np.count_nonzero(shift):
            phi[:, REGIME] = x @ (gate := model.gate(shift))[1:] + gate[0] > 0
            x -= np.outer(phi[:, REGIME], shift)
        inside = _inside(x, model.bounds, model.gain_inputs, samples.imputation, phi)
        columns = (samples.times, samples.values, samples.censored, samples.keys)
        memories = samples.imputation[:, 1].tolist()
        ids = map(round, x[:, model.structure.grade].tolist()) if self.grades else repeat(0)
        rest = memories, model.bank.basis(inside), samples.bias_only.tolist(), ids
        return list(map(_Lab, *(column.tolist() for column in columns), x, phi, *rest))

    def _consider(self, lab: _Lab, samples: Samples, row: int) -> float:
        model = self.model
        self._fade_imputed(lab)
        self.fixed_gains = lab.bias_only
        correction = self.correction
        if (
            not (lab.phi[REGIME] or correction.confirmed[1])
            and correction.covariance[REGIME, REGIME]
        ):
            # No lab ever confirmed the new operating point, and the tags have left it.
            self.correction = replace(
                correction.faded(REGIME, 0.0, 0.0), shift=0 * correction.shift
            )
        predicted, error = self._predict(lab)
        if self._another_member_knew(lab, predicted, error):
            self._score(lab, predicted, SWITCH_RATE)
            predicted, error = self._predict(lab)
        level, usual = self._level, max(self.squared_error**0.5, 1e-6 * model.deviation)
        spread = (level**2 + self.correction.variance(lab.phi)) ** 0.5
        foreseen = 0.0
        if model.spiky:
            excursion = float(
                np.abs(predicted - lab.phi @ self.correction.mean - self.centre).max()
            )
            foreseen = plausibility.foreseen_error(model.deviation, excursion, self.swing)
        expected = abs(error) <= max(self.tail * spread, foreseen)
        close = abs(error) <= max(self.tail * level, foreseen)
        calm, imputed = self.agreement.is_calm, bool(lab.phi[IMPUTED])
        if self.grades and not imputed and self._starts_grade(self.grades, lab, error, close):
            return error
        if not (imputed and expected):
            self._note_error(lab, error, usual, level / spread, close)
        repeats = bool(self.suspect_errors) and lab.value == self.suspects.values[-1]
        if not expected and abs(error) > (REPEATED if repeats else GROSS) * model.deviation:
            self._weigh_gross(samples[[row]], error)
        elif self._is_far(lab) and (self._was_far(lab) if close or self._is_noisy else True):
            self._clear_suspects()
            self._believe(samples[[row]], [0.0])
        elif expected:
            self._clear_suspects()
            if lab.phi[REGIME] and (excess := self._excess(lab.x)) is not None:
                lab, predicted = self._recentre(lab, samples[[row]], predicted, excess > 0)
            self._update(lab, predicted, error, usual)
            if close and not imputed:
                self._vouch(lab, samples.features[row])
        elif calm or self._is_noisy:  # a slip, unless the next lab agrees with it
            self._suspect(samples[[row]], error)
            self.tail *= plausibility.TAIL_RISE if calm else 1
            if self._is_noisy:
                self._update(lab, predicted, error, usual)
        else:
            kept = [
                k
                for k, each in enumerate(self.suspect_errors)
                if abs(each) <= GROSS * model.deviation
            ]
            errors = [self.suspect_errors[k] for k in kept]
            self._believe(Samples.join([self.suspects[kept], samples[[row]]]), [*errors, error])
        return error

    def _starts_grade(self, grades: Grades, lab: _Lab, error: float, close: bool) -> bool:
        """The first labs of a new grade set its bias, until one bears that out."""
        grade = grades.of(lab.grade)
        if grade.confirmed or grade.labs >= FIRST_LABS or (close and grade.labs):
            return False
        self.grades = grades.started(lab.grade, self._transformed(lab, error))
        self.keys.append(lab.key)
        return True

    def _transformed(self, lab: _Lab, error: float) -> float:
        """A lab's error on the scale of the grades' biases."""
        ends = self.model.structure.transform.forward(np.array([lab.value - error, lab.value]))
        return float(ends[1] - ends[0])

    def _grade_bias(self, lab: _Lab) -> float:
        return self.grades.of(lab.grade).bias if self.grades else 0.0

    def _excess(self, x: Array) -> Array | None:
        """The members follow a bounded input wherever it goes."""
        return self.domain.excess(x, self.model.structure.free)

    @property
    def _is_noisy(self) -> bool:
        return self._level > NOISY * self.model.deviation

    @property
    def _sensitivity(self) -> Array:
        return mix(self.losses, self.weighed) @ self.model.sensitivities

    @property
    def _level(self) -> float:
        return max(self.level, LEAST_LEVEL * self.model.deviation)

    def _predict(self, lab: _Lab) -> tuple[Array, float]:
        """Each member's prediction with the correction, and the error of their mixture."""
        model, elapsed, bias = self.model, lab.time - self.time, self._grade_bias(lab)
        predicted = model.bank.predict(self.weights.mean, lab.basis, elapsed, bias, lab.bias_only)
        mixed = _corrected(predicted, lab.phi, self.correction.mean, self.losses, self.weighed)
        mixed = max(mixed, model.floor(self.lowest))
        return predicted, residual(lab.value, lab.censored, min(mixed, model.structure.range[1]))

    def _another_member_knew(self, lab: _Lab, predicted: Array, error: float) -> bool:
        """If so it is the shares that are wrong, and not the lab or the plant."""
        limit = self.tail * self._level
        if abs(error) <= limit or self._is_noisy or lab.phi[IMPUTED] or lab.bias_only:
            return False
        tagged = [member.terms > 0 for member in self.model.members]
        return bool(np.abs(lab.value - predicted[tagged]).min() < min(limit, abs(error) / 3))

    def _note_error(self, lab: _Lab, error: float, usual: float, share: float, close: bool) -> None:
        """`share` is how much of the error's deviation the correction's uncertainty leaves."""
        self.agreement = self.agreement.after(error, close)
        if lab.censored and not error:
            return
        rate = max(1 - ERROR_MEMORY, 1 / (self.learned + 2))
        self.squared_error += rate * (
            min(abs(error) * share, CAP * usual) ** 2 - self.squared_error
        )
        self.level = min(LEVEL_RISE * self._level, self.squared_error**0.5)
        if self.time < self.model.tuned_through <= lab.time:
            self.level = min(self.level, self.model.level_limit)
        self.tail = max(plausibility.TAIL_FALL * self.tail, DISAGREES)

    def _vouch(self, lab: _Lab, features: np.ndarray) -> None:
        """Conditions become familiar once a lab there was predicted well."""
        if not self.correction.confirmed[side := int(lab.phi[REGIME])]:
            home, away = self.correction.confirmed
            self.correction = replace(
                self.correction, confirmed=(home or not side, away or bool(side))
            )
        self.vouched = np.concatenate([self.vouched[1 - VOUCHING_LABS :], features[None]])
        self.domain = self.domain.including(features, lab.x, self.model.bounds)

    def _is_far(self, lab: _Lab) -> bool:
        excess = self._excess(lab.x)
        return excess is not None and bool(excess @ self._sensitivity > self._level)

    def _was_far(self, lab: _Lab) -> bool:
        """Whether the members cannot follow the tags, and could not at the lab before either."""
        model, earlier = self.model, self.suspects.features if len(self.suspects) else self.vouched
        if not len(earlier):
            return False
        last = earlier[-1]
        both = np.array([lab.x, last - lab.phi[REGIME] * self.correction.shift])
        return bool(
            (np.abs(both - both.clip(*model.bounds)) @ self._sensitivity > self._level).all()
        )

    def _fade_imputed(self, lab: _Lab) -> None:
        correction = self.correction
        if lab.phi[IMPUTED]:
            kept = np.exp(-abs(lab.time - correction.imputed_at) / lab.imputed_memory)
            drift = IMPUTED_DRIFT * self._level**2 * (np.arange(len(lab.phi)) == BIAS)
            correction = correction.faded(IMPUTED, kept, 1.0).widened(drift)
            self.correction = replace(
                correction, imputed_at=lab.time, imputed_memory=lab.imputed_memory
            )
        elif correction.imputed_at:
            self.correction = replace(correction.faded(IMPUTED, 0.0, 1.0), imputed_at=0.0)

    def _clear_suspects(self) -> None:
        if self.suspect_errors:
            self.suspects, self.suspect_errors = self.suspects[:0], ()

    def _weigh_gross(self, lab: Samples, error: float) -> None:
        """Real results vary. One that is merely repeated is an instrument's idle reading."""
        agree = plausibility.agreeing(self.suspect_errors, error)
        labs = Samples.join([self.suspects[agree], lab])
        if len(labs) >= SUPPORT and np.ptp(labs.values) > 0.1 * self._level:
            self._believe(labs, [*np.array(self.suspect_errors)[agree], error])
        else:
            self._suspect(lab, error)

    def _suspect(self, lab: Samples, error: float) -> None:
        self.suspects = Samples.join([self.suspects, lab])[-LONGEST_RUN:]
        self.suspect_errors = (*self.suspect_errors, error)[-LONGEST_RUN:]

    def _believe(self, samples: Samples, errors: list[float]) -> None:
        """The plant has changed: open the correction, and let it take up these labs' errors."""
        self._clear_suspects()
        last = self._read(samples[-1:])[0]
        spacing = np.ptp(samples.times) / max(len(samples) - 1, 1) or last.time - self.time
        since = float(samples.times[0] - spacing)
        self.correction = self.correction.changing(since, last.phi, errors[-1])
        if far := self._is_far(last):
            self._start_regime(samples.x[-1])
        elif last.phi[REGIME]:  # let it not spill over to the trained range
            self._open(last, REGIME, errors)
        else:
            self._open(last, BIAS, errors)
        for lab in self._read(samples):
            predicted, error = self._predict(lab)
            if far and lab.phi[REGIME]:
                self._open(lab, REGIME, [abs(error) + self.model.deviation] * 2)
                far = False
            self._update(lab, predicted, error, self._level)
        self.correction = replace(self.correction, confirmed=(False, False))
        self.vouched = self.vouched[:0]
        self.agreement = self.agreement._replace(close=0, changed=True)
        self.ar1 = self.ar1._replace(error=0.0, score=0.0)

    def _start_regime(self, x: Array) -> None:
        domain = self.domain
        outside = ((x < domain.low) | (x > domain.high)) & self.model.structure.free
        shift = np.where(outside, x - self.model.bounds.mean(axis=0), 0.0)
        self.correction = replace(self.correction.faded(REGIME, 0.0, 0.0), shift=shift)

    def _recentre(
        self, lab: _Lab, sample: Samples, predicted: Array, far: np.ndarray
    ) -> tuple[_Lab, Array]:
        """The first lab at a new operating point may have caught some windows on their way there.
        Shift those too, leaving this lab's prediction as it is."""
        bounds, correction = self.model.bounds, self.correction
        moved = (lab.x - bounds.mean(axis=0)) * far
        self.correction = replace(correction, shift=correction.shift + moved)
        lab = self._read(sample)[0]
        after, mean = self._predict(lab)[0], correction.mean.copy()
        mean[REGIME] += (step := mix(self.losses, self.weighed) @ (predicted - after))
        self.correction = replace(self.correction, mean=mean)
        return lab, after + step

    def _open(self, lab: _Lab, offset: int, errors: list[float]) -> None:
        """Errors of one size call for an offset alone; those that differ, for gains too."""
        model, added = self.model, np.zeros(len(lab.phi))
        unexplained = np.var(errors) * 2 if len(errors) > 1 else errors[0] ** 2
        # A gain changes by about as much as gains are large, however wild a few labs may be.
        unexplained = min(max(unexplained - 4 * self._level**2, 0), model.deviation**2)
        added[GAINS:] = unexplained * model.gain_shares
        added[GAINS:] *= not lab.bias_only
        added[offset] = 4 * (errors[-1] ** 2 + added[GAINS:] @ lab.phi[GAINS:] ** 2)
        if self.grades and offset == BIAS and not lab.phi[IMPUTED]:  # the step is this grade's own
            step = self._transformed(lab, errors[-1])
            self.grades = self.grades.widened(lab.grade, 4 * step**2)
            added[BIAS] += 0.01 * self._level**2 - 4 * errors[-1] ** 2
        self.correction = self.correction.widened(added)

    def _score(self, lab: _Lab, predicted: Array, rate: float) -> None:
        """Errors are relative to those of the last few labs, so no noisy spell decides alone."""
        self.losses, self.scale = _scored(
            self.losses, self.weighed, self.scale, lab.value - predicted, lab.censored, rate
        )

    def _update(self, lab: _Lab, predicted: Array, error: float, usual: float) -> None:
        model, correction = self.model, self.correction
        moved = 0.0
        # The biases were fitted to the labs of training, and those need not teach them again.
        if self.grades and not lab.phi[IMPUTED] and lab.time > model.tuned_through:
            close = abs(error) <= self.tail * self._level
            self.grades = self.grades.learned(lab.grade, self._transformed(lab, error), close)
            predicted, error = self._predict(lab)
        if not correction.is_idle and (error or not lab.censored):
            correction = correction.with_gains_known() if lab.bias_only else correction
            correction = correction.learned(lab.time, lab.phi, error, self._level**2)
            moved = float(lab.phi @ (correction.mean - self.correction.mean))
        self.correction, self.lowest = correction, min(self.lowest, lab.value)
        self.keys.append(lab.key)
        if lab.phi[IMPUTED]:  # it would teach the members the wrong gains
            return
        target = lab.value - float(lab.phi.dot(correction.mean))
        self.weights = model.bank.learn(
            self.weights, lab.basis, lab.time - self.time, target, self._grade_bias(lab),
            lab.censored, usual / model.deviation, lab.bias_only,
            overwrite=self.weights is not self.start.weights,
        )  # fmt: skip
        if not lab.bias_only:
            self.weighed += 1
            self._score(lab, predicted + moved, max(1 - MIX_MEMORY, 1 / self.weighed))
        if self.time < model.tuned_through <= lab.time and not lab.bias_only:
            self.weighed = min(self.weighed, TUNED_WORTH)
            self.losses = model.first_losses if len(model.first_losses) else self.losses
        self.ar1 = self.ar1.after(error - moved, usual)
        self.swing = max(SWING_MEMORY * self.swing, abs(target - error + moved - self.centre))
        self.centre += (1 - CENTRE_MEMORY) * (target - self.centre)
        self.time, self.learned = lab.time, self.learned + 1
