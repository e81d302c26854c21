"""Whether the tags help, as far as a bundle shows it without the history that it came from."""

import numpy as np
from threadpoolctl import threadpool_limits

from softsensor.backtest.baselines import Record, regressors, simple_methods
from softsensor.backtest.report.verdict import FEWEST_LABS, do_tags_help
from softsensor.model.bundle import Bundle

MOST_TESTED = 300  # labs, evenly spread
# A bundle keeps only its RMSE, so no test can show that a lead is steady. It must be this large.
CLEAR_LEAD = 0.75


def tags_help(bundle: Bundle, output: str) -> bool | None:
    """The report's test, on the remembered labs that training held out. None with too few."""
    report = bundle.report["outputs"][output]
    labs = bundle.memory[bundle.output_names.index(output)]
    labs, until = labs[labs.censored == 0], report["tested_from"]
    reported, always = labs.times + bundle.lab_delay, np.ones(len(labs), bool)
    x, current = regressors(bundle, labs.features)
    record = Record(labs.times, labs.values, reported, always * np.inf, x, always)
    believed = record.known(reported.max(initial=0) + 1, len(labs))
    tested = believed[labs.times[believed] >= until]
    if min(len(tested), len(record.known(until))) < FEWEST_LABS:
        return None
    tested = tested[:: -(-len(tested) // MOST_TESTED)]
    with threadpool_limits(1):
        rivals = simple_methods(record, current, until, labs.times[tested], x[tested])
    values = labs.values[tested]
    blind = min(np.mean((each.values - values) ** 2) for each in rivals if each.source == "labs")
    return bool(report["rmse"] < CLEAR_LEAD * blind**0.5) or do_tags_help(values, rivals)
