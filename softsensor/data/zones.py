"""Local time to UTC, through both clock changes."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from softsensor.data.notes import Notes
from softsensor.data.options import ReadOptions
from softsensor.errors import DataError
from softsensor.tables import Array, iso

# Between them, these put their clocks back at the times when most plants' clocks go back.
_CHANGING = ("CET", "EET", "WET", "America/Chicago", "Australia/Sydney", "America/Santiago")


def to_utc(
    stamps: pl.DataFrame,
    source: str,
    options: ReadOptions,
    notes: Notes,
    unclear: str | None = None,
) -> Array:
    """One series of times in the file's order, as UTC. NaN marks a row to leave out.

    `unclear` overrides `options.clock_change` for a time that the rows around it do not settle.
    """
    shown, zoned = stamps["time"].to_numpy(), stamps["zoned"].to_numpy()
    local = ~zoned & ~np.isnan(shown)
    if options.timezone is None:
        _assume_utc(source, bool(zoned.any()), bool(local.any()), notes)
        return shown
    if not local.any():
        return shown
    first, second = (
        np.where(local, _in_zone(shown, options.timezone, which), shown)
        for which in ("earliest", "latest")
    )
    choice = unclear or options.clock_change
    if len(skipped := shown[local & np.isnan(first)]) and not choice:
        raise DataError(
            f"{source}: {_wall(skipped[0])} never happened in {options.timezone}, as the clocks "
            "went forward. If the file's clock ignores summer time, give a fixed --timezone such "
            "as Etc/GMT-1 (UTC+1); or leave such rows out with --clock-change drop"
        )
    notes.count(source, len(skipped), "time", "left out for falling in the hour the clocks skip")
    forward = slice(None, None, -1 if is_newest_first(shown) else 1)
    times, second, shown = first[forward], second[forward], shown[forward]
    twice = np.flatnonzero(times < second)
    nights = np.round(shown[twice] / 86400)
    for rows in (twice[nights == night] for night in np.unique(nights)):
        settled = _settle(times, second, rows)
        if settled is None:
            if not choice:
                raise DataError(
                    f"{source}: {_wall(shown[rows[0]])} happened twice in {options.timezone}, and "
                    "the rows around it do not show which is meant; "
                    "give --clock-change first, second or drop"
                )
            fate = "left out" if choice == "drop" else f"taken as the {choice} of the two"
            notes.count(source, len(rows), "time", f"in the hour the clocks repeat {fate}")
            times[rows] = {"first": times[rows], "second": second[rows], "drop": np.nan}[choice]
        else:
            times[rows] = settled
    return times[forward]


def is_newest_first(times: Array) -> bool:
    steps = np.diff(times)
    return bool((steps < 0).sum() > (steps > 0).sum())


def _settle(first: Array, second: Array, rows: np.ndarray) -> Array | None:
    """The times of the rows in one repeated hour, if their order or rhythm shows them."""
    steps = np.diff(first[rows])
    for back in (steps < 0, steps <= 0):
        if back.sum() == 1:
            return np.where(np.arange(len(rows)) > back.argmax(), second[rows], first[rows])
    if len(rows) % 2 == 0 and (steps[::2] == 0).all() and (steps[1::2] > 0).all():
        return np.where(np.arange(len(rows)) % 2, second[rows], first[rows])  # sorted by the clock
    before, after = first[max(rows[0] - 2, 0) : rows[0]], first[rows[-1] + 1 : rows[-1] + 3]
    for reading in (first[rows], second[rows]):
        rhythm = np.diff(np.concatenate([before, reading, after]))
        if len(before) + len(after) > 1 and np.ptp(rhythm) < 1:
            return reading
    return None


def _in_zone(shown: Array, zone: str, which: str) -> Array:
    clock = (
        pl.Series(np.round(shown * 1e6), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))
    )
    instants = clock.dt.replace_time_zone(zone, ambiguous=pl.Series([which]), non_existent="null")
    return shown + (instants.dt.epoch("us") - clock.dt.epoch("us")).to_numpy() / 1e6


def _assume_utc(source: str, zoned: bool, local: bool, notes: Notes) -> None:
    if zoned:
        notes.zoned.setdefault(True, source)
    if local:
        notes.zoned.setdefault(False, source)
        notes.say(source, "times state no zone and are taken as UTC; --timezone changes that")
    if len(notes.zoned) > 1:
        raise DataError(
            f"times in {notes.zoned[True]} state their zone, but times in {notes.zoned[False]} do "
            "not; give the zone of those with --timezone, such as UTC or Europe/Berlin"
        )


def refuse_repeated_hour(stamps: pl.DataFrame, source: str) -> None:
    """Stop if times with no zone run in order, except that they step back as clocks do."""
    shown = stamps["time"].to_numpy()[~stamps["zoned"].to_numpy()]
    shown = shown[::-1] if is_newest_first(shown) else shown
    steps = np.diff(shown)
    back = shown[1:][(steps <= 0) & (steps >= -3600)]
    changes = [time for time in back[:10_000] if _repeats_somewhere(time)]
    if 10 * len(changes) > len(back):
        raise DataError(
            f"{source}: the hour around {_wall(changes[0])} comes twice, as when clocks go back; "
            "give the plant's zone with --timezone, such as Europe/Berlin (or UTC, if it is that)"
        )


def _repeats_somewhere(shown: float) -> bool:
    clock = datetime.fromtimestamp(shown, UTC)
    return clock.weekday() >= 5 and any(
        clock.replace(tzinfo=zone).timestamp() < clock.replace(tzinfo=zone, fold=1).timestamp()
        for zone in map(ZoneInfo, _CHANGING)
    )


def _wall(shown: float) -> str:
    return iso(shown).replace("T", " ").removesuffix("Z")
