"""A designed network, and the model that it makes for each output."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from softsensor.model.layer import Layer
from softsensor.model.member import Member
from softsensor.model.output import OutputModel, UpdateResult
from softsensor.model.rls import BIASES, JointWeights, Prior, Weights
from softsensor.model.samples import Samples
from softsensor.model.transform import OutputTransform
from softsensor.model.windows import Indices
from softsensor.tables import Array
from softsensor.training.assembly import at_prior, shaped_like
from softsensor.training.classic.solving import Batch, Equations
from softsensor.training.options import TrainOptions

# The prior variance of the fast and slow biases, which a classic network does without. It is not
# zero, because forgetting stops as soon as any weight's variance has reached its prior.
UNUSED = 1e-30
LEAST_NOISE = 1e-8
UNBOUNDED = 1e12  # times the trained range; a classic network sees its inputs as they are


@dataclass(frozen=True)
class Network:
    layer: Layer
    linear: Indices
    transforms: Mapping[str, OutputTransform]
    options: TrainOptions
    weights: Mapping[str, Array] = field(default_factory=dict)  # if searched rather than solved
    curves: dict[str, list[float]] = field(default_factory=dict)
    grid: list[tuple[int, float, float]] = field(default_factory=list)  # units, spread, error
    stuck: list[str] = field(default_factory=list)

    def teach(
        self,
        name: str,
        sound: Samples,
        limits: Array,
        labs: Samples,
        like: OutputModel | None = None,
    ) -> UpdateResult:
        """Labs solved all at once were never predicted, so the usual error stands in for theirs."""
        taught = sound[np.isin(sound.times, labs.times)]
        model = self.model(name, sound, limits, None if len(taught) == len(sound) else taught)
        return UpdateResult(shaped_like(model, like), np.full(len(taught), model.usual_error), [])

    def convergence(self, name: str) -> dict[str, list[float]]:
        return self.curves

    def findings(self) -> tuple[list[str], dict[str, object]]:
        options, warnings = self.options, []
        if options.search in ("none", "grid") and options.optimizer != TrainOptions().optimizer:
            warnings.append(f"{options.optimizer} was not used; give it work with --search.")
        if self.stuck:
            warnings.append(
                f"The search ended with {' and '.join(self.stuck)} stuck on a bound, so the best "
                "network may lie outside the bounds. Try more --units, or --search scales."
            )
        return warnings, {"grid": self.grid}

    def model(
        self, name: str, samples: Samples, limits: Array, taught: Samples | None = None
    ) -> OutputModel:
        """The model as RLS would leave it after the `taught` labs, which default to `samples`."""
        equations = self._equations(name, samples)
        errors = equations.squared_errors(self._weights(name, equations)[:, None])[0]
        # Errors on fitted labs are too small, by the share of the labs that the weights use up.
        spare = max(len(samples) - equations.solve(equations.gram).trace(), 1)
        noise = max(float(errors / spare), LEAST_NOISE)
        terms = len(equations.gram) - 1
        used, size = np.r_[:terms, terms + BIASES - 1], terms + BIASES
        variance = np.full(size, UNUSED)
        variance[used] = noise / equations.penalty
        prior = Prior(variance, np.zeros(size), noise, self.options.forgetting)
        member = Member(self.options.recipe, self.linear, self.layer, self.transforms[name], prior)
        model = at_prior(name, [member], samples, limits, UNBOUNDED)

        if taught is None:
            taught = samples
        else:
            equations = replace(self._equations(name, taught), ridge=equations.penalty[0])
        mean, covariance = np.zeros(size), np.zeros((size, size))
        mean[used] = self._weights(name, equations)
        inverse = equations.solve(np.eye(len(used)))
        covariance[np.ix_(used, used)] = noise * (inverse + inverse.T) / 2
        state = replace(
            model.state, weights=JointWeights.of([Weights.within(prior, mean, covariance)])
        )
        if len(taught) > terms:
            squared = noise * member.transform.scale**2
            state = replace(state, squared_error=squared, level=squared**0.5)
        if len(taught):
            lowest, time = float(taught.values.min()), float(taught.times[-1])
            state = replace(state, time=time, learned=len(taught), lowest=lowest)
        return replace(model, state=state)

    def _equations(self, name: str, samples: Samples) -> Equations:
        y = self.transforms[name].forward(samples.values)[:, None]
        batch = Batch((name,), samples.times, samples.x, y)
        return Equations.of(self.layer, self.linear, batch, self.options.ridge)

    def _weights(self, name: str, equations: Equations) -> Array:
        return self.weights[name] if self.weights else equations.weights[:, 0]
