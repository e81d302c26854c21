"""Decide what a lab export says that is new, given the exports read before it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from softsensor.bridges.state import State
from softsensor.logs import log
from softsensor.tables import Lab


class Export(NamedTuple):
    name: str
    digest: str
    modified: float
    completes: str | None  # the digest of a cut-off version of this file that was read before


class Known(NamedTuple):
    """One lab as it stands, and the evidence for how recent that is."""

    said: list[list[Any]]  # each content it has had; the last one stands
    revision: int  # as sent
    reported_at: float | None
    file_revision: int
    modified: float
    digest: str


def _content(lab: Lab) -> list[Any]:
    return ["withdrawn"] if lab.withdrawn else [lab.sampled_at, lab.value, lab.censored]


def _is_newer(lab: Lab, export: Export, known: Known) -> bool:
    """The strongest evidence decides. A copy gets a new date, so the date comes last."""
    if export.completes == known.digest:
        return True
    if lab.reported_at and known.reported_at and lab.reported_at != known.reported_at:
        return lab.reported_at > known.reported_at
    if lab.revision != known.file_revision:
        return lab.revision > known.file_revision
    return _content(lab) not in known.said and export.modified >= known.modified


def news(labs: list[Lab], export: Export, state: State) -> Iterator[tuple[Lab, bool]]:
    """Each lab to send, and whether it corrects one sent before. The state takes note of them."""
    retests: dict[tuple[str, str], list[Lab]] = defaultdict(list)
    for lab in sorted(labs, key=lambda lab: lab.revision):
        retests[lab.output, lab.id].append(lab)
    for key, rows in retests.items():
        lab, note = rows[-1], state.recall("lab", *key)
        known, said = Known(*note) if note else None, [_content(row) for row in rows]
        changed = known is None or said[-1] != known.said[-1]
        if known and changed and not _is_newer(lab, export, known):
            log.warning("older_result_ignored", file=export.name, output=lab.output, id=lab.id)
            continue
        if known and not changed:
            reported = max(known.reported_at or 0, lab.reported_at or 0) or None
            file_revision = max(known.file_revision, lab.revision)
            standing = known._replace(reported_at=reported, file_revision=file_revision)
        else:
            revision = max(lab.revision, known.revision + 1 if known else 0)
            evidence = lab.reported_at, lab.revision, export.modified, export.digest
            standing = Known([], revision, *evidence)
            yield lab._replace(revision=revision), known is not None
        earlier = [each for each in known.said if each not in said] if known else []
        if (standing := standing._replace(said=earlier + said)) != known:
            state.remember("lab", *key, note=standing)
