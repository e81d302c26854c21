"""Decide whether a lab result enters the ledger, before anything is stored or learned."""

from typing import Any

import numpy as np

from softsensor.engine.ledger import Entry, Ledger, Receipt
from softsensor.engine.settings import DAY
from softsensor.errors import Refused
from softsensor.tables import Lab, iso

MOST_WAITING = 10_000  # labs of one output that wait for their frames
MOST_OPEN = 200_000  # labs of one output that can still be corrected


def review(
    lab: Lab, ledger: Ledger, key: int, clock: float, horizon: float, final_through: float
) -> Entry | Receipt:
    known = ledger.by_id.get(lab.id)
    if known is None:
        if len(ledger.waiting) >= MOST_WAITING or len(ledger.by_id) >= MOST_OPEN:
            raise Refused(f"too many labs of {lab.output} are open; check that frames arrive")
    elif lab.rank <= known.lab.rank:
        return _nothing_new(lab, known)
    if lab.withdrawn and known:
        lab = lab._replace(sampled_at=known.lab.sampled_at)
    elif np.isnan(lab.sampled_at):  # a withdrawal that has overtaken its result
        lab = lab._replace(sampled_at=max(clock, 0.0))
    earliest = min(lab.sampled_at, known.lab.sampled_at if known and known.moment else np.inf)
    limit = f"the horizon of {horizon / DAY:g} days"
    if earliest <= max(clock - horizon, final_through):
        reason = f"too late: sampled at {iso(earliest)}, beyond {limit}"
    elif lab.sampled_at > clock + horizon > -np.inf:
        reason = f"sampled at {iso(lab.sampled_at)}, ahead of the frames by more than {limit}"
    else:
        return Entry(lab, key, earliest)
    return Receipt(lab.id, lab.output, "rejected", reason)


def _nothing_new(lab: Lab, known: Entry) -> Receipt:
    standing = known.lab.revision
    if lab.rank < known.lab.rank:
        return Receipt(lab.id, lab.output, "duplicate", f"revision {standing} already stands")
    if lab_fields(lab) != lab_fields(known.lab):
        advice = (
            f"it differs from revision {standing}; send a correction as revision {standing + 1}"
        )
        return Receipt(lab.id, lab.output, "rejected", advice)
    if known.state == "rejected":
        return known.receipt
    return Receipt(lab.id, lab.output, "duplicate", f"already received, and {known.state}")


def lab_fields(lab: Lab) -> dict[str, Any]:
    """A lab as events and the audit trail give it."""
    fields = {"id": lab.id, "output": lab.output, "revision": lab.revision}
    if lab.withdrawn:
        return fields | {"withdrawn": True}
    censored = {"censored": lab.censored} if lab.censored else {}
    return fields | {"sampled_at": lab.sampled_at, "value": lab.value} | censored
