"""Frames and labs from a user's files, with notes on all that was dropped or assumed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from softsensor.data.durations import format_duration
from softsensor.data.formats import open_grids
from softsensor.data.frames import LIMIT, Collector
from softsensor.data.header import Header, find_header
from softsensor.data.labs import lab_results
from softsensor.data.layout import looks_like_labs
from softsensor.data.merging import is_wanted, merge
from softsensor.data.notes import Notes, listed, quoted
from softsensor.data.opening import open_tables
from softsensor.data.options import ReadOptions
from softsensor.data.outliers import note_far_values
from softsensor.data.samples import column_labs, identify, with_bounds, without_filling
from softsensor.data.table import Progress
from softsensor.data.words import clean_name
from softsensor.errors import DataError
from softsensor.tables import Frames, Lab

# Equal results in a lab file are real, unless they come as thick as a historian's rows.
_FILLED_SPACING = 3600.0
_DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class History:
    """It unpacks as `frames, labs, notes`."""

    frames: Frames
    labs: list[Lab]
    notes: list[str]
    units: dict[str, str] = field(default_factory=dict)  # of tags and outputs, where files say

    def __iter__(self) -> Iterator[Any]:
        return iter((self.frames, self.labs, self.notes))


def read_history(
    frame_files: Sequence[Path],
    lab_files: Sequence[Path] = (),
    outputs: Sequence[str] = (),
    options: ReadOptions = _DEFAULTS,
    lab_delay: float | None = None,
    progress: Progress | None = None,
) -> History:
    """Read frames and labs together. `progress` is told the share read so far, up to 1.

    `outputs` chooses among the lab files' outputs or, with no lab files, names the columns of
    the frames that hold them. `lab_delay` dates the reports that have no time of their own.
    """
    notes = Notes()
    labs = _labs(lab_files, options, notes) if lab_files else []
    known = list(dict.fromkeys(lab.output for lab in labs))
    collector = Collector(answers=known) if lab_files else Collector(outputs)
    frames = _frames(frame_files, collector, options, notes, progress)
    if outputs and not lab_files:
        labs = _labs_in_frames(collector, frames, options, notes)
        known = [lab.output for lab in labs]
    if missing := [output for output in outputs if output not in known]:
        raise DataError(
            f"{_names(lab_files or frame_files)}: no results for the output {listed(missing)}; "
            f"choose among {listed(known if lab_files else list(frames.tags), 30)}"
        )
    chosen = [lab for lab in labs if not outputs or lab.output in outputs]
    notes.count("", len(labs) - len(chosen), "lab result", "left out for being of other outputs")
    labs = _dated(_in_range(chosen, options, notes), lab_delay, notes)
    if progress:
        progress(1.0)
    return History(frames, labs, notes.sentences(), _units(notes, options))


def read_frames(
    files: Sequence[Path], options: ReadOptions = _DEFAULTS
) -> tuple[Frames, list[str]]:
    history = read_history(files, options=options)
    return history.frames, history.notes


def read_labs(
    files: Sequence[Path], options: ReadOptions = _DEFAULTS
) -> tuple[list[Lab], list[str]]:
    notes = Notes()
    return _in_range(_labs(files, options, notes), options, notes), notes.sentences()


def is_lab_file(path: Path, options: ReadOptions = _DEFAULTS) -> bool:
    """Whether the file's columns are those of a lab."""
    return looks_like_labs(header_of(path, options))


def header_of(path: Path, options: ReadOptions) -> Header:
    """The header of the file, or of its longest sheet."""
    grids = open_grids(path, options.lab_sheet or options.sheet, options.encoding)
    return find_header(max(grids, key=lambda grid: len(grid.head)))


def _names(files: Sequence[Path]) -> str:
    return ", ".join(Path(file).name for file in files[:3]) + ", ..." * (len(files) > 3)


def _units(notes: Notes, options: ReadOptions) -> dict[str, str]:
    stated = {clean_name(name): unit for name, unit in (notes.title_units | notes.units).items()}
    return {options.aliases.get(name, name): unit for name, unit in stated.items()}


def _frames(
    files: Sequence[Path],
    collector: Collector,
    options: ReadOptions,
    notes: Notes,
    progress: Progress | None,
) -> Frames:
    for table in open_tables(files, options, notes, labs=False, progress=progress):
        collector.add(table)
    aliases = [options.aliases[name] for name in collector.tags if name in options.aliases]
    if unknown := collector.unmatched(options.tags, aliases):
        raise DataError(
            f"{_names(files)}: no tag matches --tags {unknown}; "
            f"there are {listed(list(collector.tags), 30)}"
        )
    if unknown := collector.unmatched(options.exclude_tags, aliases):
        notes.say(_names(files), f"no tag matches --exclude-tags {unknown}")
    frames = merge(collector.inputs, options, notes)
    empty = np.isnan(np.fmax.reduce(frames.values, axis=0, initial=np.nan))
    if empty.all():
        raise DataError(
            " ".join([f"{_names(files)}: no values are left to use.", *notes.sentences()])
            + " Check the file, and any choice of tags and times"
        )
    hollow = list(compress(frames.tags, empty))
    notes.count(_names(files), len(hollow), "tag", "without any value", *map(quoted, hollow))
    if (grade := options.grade_tag) and grade not in frames.tags:
        notes.say(_names(files), f"there is no tag {quoted(grade)} to give the grade")
    note_far_values(_names(files), frames.tags, frames.values, notes, grade)
    return frames


def _labs(files: Sequence[Path], options: ReadOptions, notes: Notes) -> list[Lab]:
    tables = open_tables(files, options.for_labs(), notes, labs=True, progress=None)
    results = with_bounds([r for table in tables for r in table.read(lab_results)], notes)
    if not results:
        raise DataError(
            " ".join([f"{_names(files)}: no lab results were found.", *notes.sentences()])
            + " Name the columns with --lab-column, such as value=Result"
        )
    return identify(without_filling(results, _FILLED_SPACING, notes), notes)


def _labs_in_frames(
    collector: Collector, frames: Frames, options: ReadOptions, notes: Notes
) -> list[Lab]:
    spacing = 1.5 * float(np.median(np.diff(frames.times[:40]))) if len(frames) > 1 else 0.0
    whole = replace(options, keep_times=(), exclude_times=(), resample=None)
    labs: list[Lab] = []
    for output in sorted(set(collector.outputs)):
        if pieces := [piece for piece in collector.results if piece.tags[0] == output]:
            source, column = pieces[0].source, merge(pieces, whole, notes)
            values, limits = column.select([output, output + LIMIT]).values.T
            labs += column_labs(source, output, column.times, values, limits, spacing, notes)
    return sorted(labs, key=lambda lab: lab.sampled_at)


def _in_range(labs: list[Lab], options: ReadOptions, notes: Notes) -> list[Lab]:
    wanted = is_wanted(np.array([lab.sampled_at for lab in labs]), options)
    fate = "left out by --keep-times or --exclude-times"
    notes.count("", int((~wanted).sum()), "lab result", fate)
    return list(compress(labs, wanted))


def _dated(labs: list[Lab], delay: float | None, notes: Notes) -> list[Lab]:
    undated = sum(lab.reported_at is None for lab in labs)
    if delay is None:
        notes.count("", undated, "lab result", "without a report time, and no --lab-delay given")
        return labs
    fate = f"without a report time taken as reported {format_duration(delay)} after sampling"
    notes.count("", undated, "lab result", fate)
    return [
        lab._replace(reported_at=lab.sampled_at + delay) if lab.reported_at is None else lab
        for lab in labs
    ]
