"""Everything in an output's model that labs change."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from softsensor.formats.codec import stored
from softsensor.model.ar1 import ResidualAR1
from softsensor.model.compiled import compiled
from softsensor.model.correction import Correction
from softsensor.model.domain import ApplicabilityDomain
from softsensor.model.grades import Grades
from softsensor.model.member import Member
from softsensor.model.plausibility import DISAGREES, Agreement
from softsensor.model.rls import JointWeights, Weights
from softsensor.model.samples import Samples
from softsensor.tables import Array

# A member's share goes as its recent mean squared error to the power -SHARPNESS.
SHARPNESS = 6.0
SMALLEST_SHARE = 0.1  # below this a member keeps learning but is not evaluated for frames


@stored("model_state")
@dataclass(frozen=True, eq=False)
class ModelState:
    time: float  # sample time of the last lab learned
    weights: JointWeights
    losses: Array  # each member's recent mean squared error
    squared_error: float  # the same for the mixture
    learned: int
    weighed: int  # labs that the losses are worth
    suspects: Samples  # the present run of held labs
    suspect_errors: tuple[float, ...]
    domain: ApplicabilityDomain
    ar1: ResidualAR1
    centre: float  # the running mean of the labs
    swing: float  # the furthest from it that the model has lately predicted
    correction: Correction
    agreement: Agreement
    level: float  # the usual error, but slow to rise, so that a run of poor labs sets no standard
    scale: float  # the mean squared error of the last few labs
    tail: float  # a lab disagrees beyond this many times that
    lowest: float  # of the labs learned
    vouched: np.ndarray  # the features at the latest labs that were close, since the last change
    grades: Grades | None = None
    fixed_gains: bool = False  # the last lab could move only biases, so no other weight fades

    @classmethod
    def at_prior(
        cls,
        members: Sequence[Member],
        labs: Samples,
        deviation: float,
        domain: ApplicabilityDomain,
        gains: int,
    ) -> "ModelState":
        """Before any of these labs."""
        return cls(
            time=float(labs.times[0]),
            weights=JointWeights.of([Weights.from_prior(member.prior) for member in members]),
            losses=np.ones(len(members)),
            squared_error=deviation**2,
            learned=0,
            weighed=0,
            suspects=labs[:0],
            suspect_errors=(),
            domain=domain,
            ar1=ResidualAR1(),
            centre=float(labs.values.mean()),
            swing=0.0,
            correction=Correction.none(len(domain.low), gains),
            agreement=Agreement(),
            level=deviation,
            scale=deviation**2,
            tail=DISAGREES,
            lowest=np.inf,
            vouched=labs.features[:0],
        )


@compiled
def mix(losses: Array, labs: int) -> Array:
    least, shares = np.inf, np.empty(len(losses))
    for loss in losses:
        least = min(least, loss + 1e-300)
    for k, loss in enumerate(losses):
        shares[k] = (least / max(loss, least)) ** (SHARPNESS * labs / (labs + 10))
    for smallest in (SMALLEST_SHARE, 0.0):
        total = shares.sum()
        for k, share in enumerate(shares):
            shares[k] = share / total if share >= smallest * total else 0.0
    return shares
