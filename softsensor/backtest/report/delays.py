"""Give every lab a report time, and say what that assumed."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from softsensor.backtest.report.wording import duration
from softsensor.data.notes import counted
from softsensor.tables import Lab


def with_report_times(labs: Sequence[Lab], given: float | None) -> tuple[list[Lab], list[str]]:
    """Labs that all have a report time, and what was given or assumed to get there.

    With no delay given, a lab takes its output's usual delay, or else the usual time between labs.
    """
    remarks = []
    if given is not None and (count := sum(x.reported_at == x.sampled_at + given for x in labs)):
        remarks.append(
            f"The lab delay was given, not measured: {counted(count, 'lab')} counted as reported "
            f"{duration(given)} after sampling (--lab-delay)."
        )
    delays = {}
    for name, count in Counter(lab.output for lab in labs if lab.reported_at is None).items():
        own = [lab for lab in labs if lab.output == name]
        seen = [lab.reported_at - lab.sampled_at for lab in own if lab.reported_at is not None]
        spacing = np.diff(np.unique([lab.sampled_at for lab in own]))
        delays[name] = float(np.median(seen or spacing))
        source = "delay of its other labs" if seen else "time between its labs"
        remarks.append(
            f"{name} has {counted(count, 'lab')} with no report time. A delay of "
            f"{duration(delays[name])} was assumed, the usual {source}. If results come later, "
            "every error here is too small; give the real delay with --lab-delay."
        )
    dated = [
        x._replace(reported_at=x.sampled_at + delays[x.output]) if x.reported_at is None else x
        for x in labs
    ]
    return dated, remarks
