"""What a kind of member must do, and the steps that the kinds share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from softsensor.model.member import Member
from softsensor.model.rls import Prior
from softsensor.model.samples import Samples
from softsensor.model.transform import OutputTransform
from softsensor.model.windows import Windows
from softsensor.tables import Array
from softsensor.training.assembly import deviation
from softsensor.training.evidence import Hyperprior, Space
from softsensor.training.runner import StrategyRunner
from softsensor.training.runs import JITTER, Scales
from softsensor.training.selection import select_inputs
from softsensor.training.tuning import TUNING_LABS, Problem, tune
from softsensor.training.views import View, view

CENTRE_LABS = 1500
FAVOUR = 1.5  # log units added to the prior scales of a window found at a dead time


class MemberKind(Protocol):
    def fit(self, fitting: "Fitting") -> Member: ...


@dataclass
class Fitting:
    """One output's labs, while its members are fitted one after another."""

    samples: Samples
    windows: Windows
    interval: float  # the usual time between labs
    runner: StrategyRunner
    rng: np.random.Generator
    starts: dict[str, Array]  # by member, where the search of an earlier fit ended
    noisiness: Array  # multiplies the noise variance of each of the `recent` labs
    points: dict[str, Array] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, labs: Samples, windows: Windows, runner: StrategyRunner, rng: np.random.Generator,
        starts: dict[str, Array],
    ) -> "Fitting":  # fmt: skip
        steps, noisiness = np.diff(np.unique(labs.times)), np.ones(min(len(labs), TUNING_LABS))
        interval = float(np.median(steps)) if len(steps) else 1.0
        return cls(labs[-CENTRE_LABS:], windows, interval, runner, rng, starts, noisiness)

    @cached_property
    def recent(self) -> Samples:
        return self.samples[-TUNING_LABS:]

    @cached_property
    def selected(self) -> View:
        """The few inputs that clearly matter."""
        labs = self.recent
        inputs = view("lagged", self.windows, labs.features)
        kinds = np.unique(inputs.group[~inputs.sharp])
        groups = [np.flatnonzero(inputs.group == kind) for kind in kinds[::4]]
        return inputs.only(
            select_inputs(inputs.of(labs.features), labs.values, self.noisiness, groups)
        )

    @cached_property
    def transform(self) -> OutputTransform:
        return OutputTransform(float(self.samples.values.mean()), deviation(self.samples.values))

    def problem(self, inputs: View, hyperprior: Hyperprior, effort: float) -> Problem:
        """`effort` is a share of the optimizer's budget."""
        space = Space(inputs.tag, inputs.group, FAVOUR * inputs.sharp, hyperprior)
        return self.posed(space, inputs.of(self.recent.features), effort)

    def posed(self, space: Space, x: Array, effort: float) -> Problem:
        labs = self.recent
        t, y = (labs.times - labs.times[0]) / self.interval, self.transform.forward(labs.values)
        return Problem(space, x, t, y, self.noisiness, effort)

    def tune(self, name: str, problem: Problem, start: Array | None) -> Array:
        self.points[name], curve = tune(problem, start, self.runner, self.rng)
        self.curves.setdefault(name, curve)
        return self.points[name]

    def prior(self, scales: Scales, linear: np.ndarray, units: int) -> Prior:
        n = scales.hyper
        steady = np.r_[scales.linear[linear], np.full(units, n.rbf)]
        drifting = steady * np.repeat([n.linear_drift, n.rbf_drift], [len(linear), units])
        times = np.repeat([np.inf, n.drift_time], len(steady))
        rates = 1 / (np.r_[times, n.fast_time, n.slow_time, np.inf] * self.interval)
        return Prior(np.r_[steady, drifting, n.fast, n.slow, 1], rates, n.noise + JITTER)


def strongest(strengths: Array, count: int) -> np.ndarray:
    return np.sort(np.argsort(-strengths)[:count])
