"""Numbers and times as an engineer would write them."""

import math
from datetime import UTC, datetime

NOTHING = "–"


def number(value: float | None, digits: int = 3, step: float = 0.0) -> str:
    """To so many significant digits, or more if it takes more to show a change of `step`."""
    if value is None or not math.isfinite(value):
        return NOTHING
    if not value or abs(value) < step / 1000 < math.inf:
        return "0"
    places = digits - 1 - math.floor(math.log10(abs(value)))
    if 0 < step < math.inf:
        places = max(places, -math.floor(math.log10(step)))
    if places > 8 or abs(value) >= 1e10:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(places, 0)}f}"


def exact(value: float) -> str:
    """A lab's result with the digits that it was typed with, so that it can be looked up."""
    return f"{value:,.10g}" if math.isfinite(value) else NOTHING


def alike(value: float, model: float) -> str:
    """With as many decimals as `number` gives the model, so that a column lines up."""
    shown = number(model)
    if not model or not math.isfinite(value):
        return number(value)
    if "e" in shown:
        return f"{value:z.2e}"
    return f"{value:z,.{len(shown.partition('.')[2])}f}"


def percent(share: float) -> str:
    """Never rounded to none or all, when it is neither."""
    if not math.isfinite(share):
        return NOTHING
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def duration(seconds: float) -> str:
    if not math.isfinite(seconds):
        return NOTHING
    for unit, size, least in (("days", 86_400, 3), ("h", 3600, 2), ("min", 60, 1)):
        if seconds >= least * size:
            return f"{round(seconds / size, 1 if seconds < 10 * size else 0):,g} {unit}"
    return f"{seconds:.2g} s"


def interval(low: float | None, high: float | None) -> str:
    """Either end may be None or infinite, for no limit."""
    first, last = (exact(math.nan if end is None else end) for end in (low, high))
    if NOTHING not in (first, last):
        return first if first == last else f"{first} to {last}"
    return (
        f"at least {first}" if first != NOTHING else f"at most {last}" if last != NOTHING else "any"
    )


def moment(time: float) -> str:
    if not math.isfinite(time):
        return NOTHING
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M")
