"""Pieces of history, from any number of files and in any order, as one table of frames."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from softsensor.data.notes import Notes, counted, quoted
from softsensor.data.options import ReadOptions
from softsensor.errors import DataError
from softsensor.tables import Array, Frames, iso

MOST_CELLS = 1_000_000_000  # 8 GB
MOST_SPARSE_CELLS = 50_000_000  # past this, a table that is nine tenths empty is refused
LONGEST_SILENCE = 3600.0  # --resample holds values for this long after all tags fall silent


class Piece(NamedTuple):
    source: str
    times: Array  # in any order; NaN marks a row to leave out
    tags: tuple[str, ...]
    values: Array


@dataclass
class _Clashes:
    """Values that differ from an earlier one for the same tag and time."""

    count: int = 0
    first: str = ""


def is_wanted(times: Array, options: ReadOptions) -> NDArray[np.bool_]:
    wanted = np.full(len(times), not options.keep_times)
    for start, end in options.keep_times:
        wanted |= (start <= times) & (times < end)
    for start, end in options.exclude_times:
        wanted &= (times < start) | (end <= times)
    return wanted


def merge(pieces: list[Piece], options: ReadOptions, notes: Notes) -> Frames:
    """Empties `pieces` as it goes, to free them. The first value for a tag and time stands."""
    tags = tuple(dict.fromkeys(tag for piece in pieces for tag in piece.tags))
    times = _union(pieces)
    recorded, clashes = sum(piece.values.size for piece in pieces), _Clashes()
    if options.resample and len(times):
        frames = _resample(pieces, times, tags, options, notes, clashes)
    else:
        times = _wanted_times(times, options, notes)
        _check_size(len(times), len(tags), recorded)
        if 2 * recorded < len(times) * len(tags):
            sparse = "tags have their own times, so most cells are empty; --resample fills them"
            notes.say("", sparse)
        frames = Frames(times, tags, _fill(pieces, times, tags, options, notes, clashes))
    if clashes.count > max(recorded // 5, 2 * len(tags)) and not options.keep_first:
        raise DataError(
            f"{clashes.first} has more than one value, as {clashes.count:,} others have. The times "
            "may lack their seconds or AM and PM, or a column may name the tag "
            "(--column tag=NAME); to use the first of each, give --keep-first"
        )
    return frames


def _wanted_times(times: Array, options: ReadOptions, notes: Notes) -> Array:
    wanted = is_wanted(times, options)
    notes.count("", int((~wanted).sum()), "frame", "left out by --keep-times or --exclude-times")
    times = times[wanted]
    if len(times) > 2 and (gaps := np.diff(times)).max() > max(0.9 * gaps.sum(), 180 * 86400):
        start, end = map(iso, times[gaps.argmax() :][:2])
        notes.say("", f"nothing is recorded from {start} to {end}; check for a mistyped year")
    return times


def _fill(
    pieces: list[Piece],
    times: Array,
    tags: tuple[str, ...],
    options: ReadOptions,
    notes: Notes,
    clashes: _Clashes,
) -> Array:
    """The table of values. A row is first written when a piece reaches it, as pieces are freed."""
    columns = {tag: i for i, tag in enumerate(tags)}
    values, started = np.empty((len(times), len(columns))), np.zeros(len(times), bool)
    while pieces:
        piece = pieces.pop(0)
        places = np.array([columns[tag] for tag in piece.tags])
        for rows, new in _layers(piece, times, options):
            fresh = rows[~started[rows]]
            if len(fresh) == len(rows) and np.array_equal(places, np.arange(len(columns))):
                values[rows], started[rows] = new, True
                continue
            values[fresh], started[fresh] = np.nan, True
            old = values[np.ix_(rows, places)]
            values[np.ix_(rows, places)] = np.where(np.isnan(old), new, old)
            notes.count(piece.source, int((old == new).sum()), "repeated value", "left out")
            if len(differ := np.argwhere(np.abs(old - new) > 0)):
                row, column = differ[0]
                place = f"{quoted(piece.tags[column])} at {iso(times[rows[row]])}"
                fate = "left out for differing from an earlier value for the same tag and time"
                notes.count(piece.source, len(differ), "value", fate, place)
                clashes.count += len(differ)
                clashes.first = clashes.first or f"{piece.source}: {place}"
    return values


def _union(pieces: list[Piece]) -> Array:
    times, waiting, size = np.empty(0), [], 0
    for part in {id(piece.times): piece.times for piece in pieces}.values():
        waiting.append(part)
        if (size := size + len(part)) > max(len(times), 1_000_000):
            times, waiting, size = np.unique(np.concatenate([times, *waiting])), [], 0
    times = np.unique(np.concatenate([times, *waiting]))
    return times[~np.isnan(times)]


def _layers(piece: Piece, times: Array, options: ReadOptions) -> Iterator[tuple[np.ndarray, Array]]:
    """The piece's rows of the table and their values, in turns within which no row repeats."""
    left = np.flatnonzero(is_wanted(piece.times, options) & ~np.isnan(piece.times))
    left = left[np.argsort(piece.times[left], kind="stable")]
    rows = np.searchsorted(times, piece.times[left])
    turns = np.arange(len(rows)) - np.searchsorted(rows, rows)
    if len(rows) and turns.max() >= 10_000:
        raise DataError(
            f"{piece.source}: over 10,000 rows have the time {iso(times[rows[turns.argmax()]])}; "
            "export the times in full"
        )
    by_turn = np.argsort(turns, kind="stable")
    for turn in np.split(by_turn, np.cumsum(np.bincount(turns))[:-1]):
        yield rows[turn], piece.values[left[turn]]


def _check_size(rows: int, columns: int, recorded: int) -> None:
    if rows * columns > min(MOST_CELLS, max(MOST_SPARSE_CELLS, 10 * recorded)):
        raise DataError(
            f"{rows:,} times by {columns:,} tags is too large a table for {recorded:,} values; "
            "put the tags on common times with a --resample such as 5m, or choose fewer "
            "with --tags or --keep-times"
        )


def _resample(
    pieces: list[Piece],
    recorded: Array,
    tags: tuple[str, ...],
    options: ReadOptions,
    notes: Notes,
    clashes: _Clashes,
) -> Frames:
    """Frames at even times, each with every tag's latest record, so none looks ahead."""
    step = options.resample or 0
    reach = max(LONGEST_SILENCE, step)
    gaps = np.flatnonzero(np.diff(recorded) > reach)
    starts = np.ceil(recorded[np.r_[0, gaps + 1]] / step)
    ends = np.r_[np.ceil((recorded[gaps] + reach) / step), np.ceil(recorded[-1] / step) + 1]
    _check_size(int((ends - starts).sum()), len(tags), sum(piece.values.size for piece in pieces))
    times = np.unique(np.concatenate(list(map(np.arange, starts, ends)))) * step
    times = times[is_wanted(times, options)]
    values = np.full((len(times), len(tags)), np.nan)
    for column, tag in enumerate(tags):
        when, held = _records(pieces, tag, options, notes, clashes)
        latest = np.searchsorted(when, times, "right") - 1
        values[latest >= 0, column] = held[latest[latest >= 0]]
    if 4 * np.isnan(values).sum() > values.size:
        notes.say("", "--resample does not hold a value across an empty or bad cell")
    became = f"{counted(len(recorded), 'recorded time')} became {counted(len(times), 'frame')}"
    notes.say("", f"{became} by --resample")
    return Frames(times, tags, values)


def _records(
    pieces: list[Piece], tag: str, options: ReadOptions, notes: Notes, clashes: _Clashes
) -> tuple[Array, Array]:
    """One tag's times, in order and each once, and its values."""
    own = [piece for piece in pieces if tag in piece.tags]
    times = np.concatenate([piece.times for piece in own])
    values = np.concatenate([piece.values[:, piece.tags.index(tag)] for piece in own])
    if (np.diff(times) > 0).all():
        return times, values
    series = [Piece(own[-1].source, times, (tag,), values[:, None])]
    times, whole = _union(series), replace(options, keep_times=(), exclude_times=())
    return times, _fill(series, times, (tag,), whole, notes, clashes)[:, 0]
