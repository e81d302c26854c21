"""Decide what a lab export says that is new, given the exports read before it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from softsensor.bridges.state import State
from softsensor.logs import log
from softsensor.tables import Lab, iso

Sample = tuple[str, str, float]  # its output, the id that the lab gave it, and its time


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
    return [lab.sampled_at, *(["withdrawn"] if lab.withdrawn else [lab.value, lab.censored])]


def _is_newer(lab: Lab, export: Export, known: Known) -> bool:
    """The strongest evidence decides. A copy gets a new date, so the date comes last."""
    if export.completes == known.digest:
        return True
    if lab.reported_at and known.reported_at and lab.reported_at != known.reported_at:
        return lab.reported_at > known.reported_at
    if lab.revision != known.file_revision:
        return lab.revision > known.file_revision
    return _content(lab) not in known.said and export.modified >= known.modified


def _recall(state: State, output: str, name: str) -> Known | None:
    note = state.recall("lab", output, name)
    return Known(*note) if note else None


def _identify(rows: list[Lab], listed: set[Sample], state: State) -> tuple[str, Known | None]:
    """A sample's id, and what is known of it.

    The reader calls a sample ID@TIME if its id was used before in the same file. This does so
    over all files, as a lab may number its samples from 1 each day.
    """
    first, last = rows[0], rows[-1]
    name, dated = _given_id(first), f"{_given_id(first)}@{iso(first.sampled_at)}"
    known = _recall(state, first.output, name)
    times = {content[0] for content in known.said} if known else set()
    if known and any(row.sampled_at in times for row in rows):
        return name, known
    if (later := _recall(state, first.output, dated)) or not known:
        return (dated, later) if later else (first.id, None)
    if first.id != name or any((first.output, name, time) in listed for time in times):
        return dated, None
    # With a higher revision, or the very same value, it is the sample time that was put right.
    retimed = first.revision > known.file_revision or _content(last)[1:] == known.said[-1][1:]
    return (name, known) if retimed else (dated, None)


def _given_id(lab: Lab) -> str:
    return lab.id.removesuffix(f"@{iso(lab.sampled_at)}") if "@" in lab.id else lab.id


def news(labs: list[Lab], export: Export, state: State) -> Iterator[tuple[Lab, bool]]:
    """Each lab to send, and whether it corrects one sent before. The state takes note of them."""
    retests: dict[tuple[str, str], list[Lab]] = defaultdict(list)
    for lab in sorted(labs, key=lambda lab: lab.revision):
        retests[lab.output, lab.id].append(lab)
    listed = {(lab.output, _given_id(lab), lab.sampled_at) for lab in labs}
    for rows in retests.values():
        name, known = _identify(rows, listed, state)
        lab, said = rows[-1]._replace(id=name), [_content(row) for row in rows]
        if known and said[-1] == known.said[-1]:
            reported = max(known.reported_at or 0, lab.reported_at or 0) or None
            file_revision = max(known.file_revision, lab.revision)
            standing = known._replace(reported_at=reported, file_revision=file_revision)
        elif known and not _is_newer(lab, export, known):
            log.warning("older_result_ignored", file=export.name, output=lab.output, id=lab.id)
            continue
        else:
            revision = max(lab.revision, known.revision + 1 if known else 0)
            evidence = lab.reported_at, lab.revision, export.modified, export.digest
            standing = Known([], revision, *evidence)
            yield lab._replace(revision=revision), known is not None
        earlier = [each for each in known.said if each not in said] if known else []
        if (standing := standing._replace(said=earlier + said)) != known:
            state.remember("lab", lab.output, name, note=standing)
