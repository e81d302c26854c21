"""What fewer lab samples would have cost, found by learning the latest labs again without some."""

from typing import NamedTuple

import numpy as np

from softsensor.engine.labs.ledger import Ledger
from softsensor.model.output import OutputModel
from softsensor.model.predictor import Predictor
from softsensor.model.samples import Samples
from softsensor.review.figures import Period
from softsensor.service.store.snapshot import SavedSensor
from softsensor.tables import Array

FEWEST_LABS, MOST_LABS = 40, 300  # that are scored


class Sampling(NamedTuple):
    labs: int
    half: float  # the RMSE with every second lab, over that with all
    quarter: float


def fewer_samples(saved: SavedSensor, period: Period) -> Sampling | None:
    """It starts from the bundle's model, and does not retrain. None if too few of the period's
    labs are still in the ledger, which alone has the tags at their sample times."""
    model = saved.bundle.outputs[saved.bundle.output_names.index(period.output)]
    ledger = Ledger(len(model.sensitivity))
    for entry in saved.entries(period.output):
        ledger.put(entry)
    labs = ledger.samples(ledger.after(model.state.time))
    labs = labs[labs.times <= period.end]
    scored = np.flatnonzero(np.isin(labs.times, period.believed["sampled_at"]) & labs.measured)
    if len(scored := scored[-MOST_LABS:]) < FEWEST_LABS:
        return None
    delay = float(np.median(period.believed["known_at"] - period.believed["sampled_at"]))

    def error(every: int) -> float:
        """Over each choice of the labs to keep."""
        kept = (labs[first::every] for first in range(every))
        errors = [_replayed(model, each, labs[scored], delay) for each in kept]
        return float(np.sqrt(np.mean(np.square(errors))))

    full = error(1) + 1e-300
    return Sampling(len(scored), error(2) / full, error(4) / full)


def _replayed(model: OutputModel, taught: Samples, scored: Samples, delay: float) -> Array:
    """The errors at the scored labs of a model that learns each taught one after this delay."""
    known = (taught.times + delay).searchsorted(scored.times)
    errors, learned, predictor = np.empty(len(scored)), 0, Predictor([model])
    for count in np.unique(known).tolist():
        if count > learned:
            model, learned = model.learn(taught[learned:count]).model, count
        predictor.serve(0, model)
        labs = scored[known == count]
        errors[known == count] = predictor.predict(labs.times, labs.x).values[:, 0] - labs.values
    return errors
