"""Lengths of time as people type them: 90s, 15m, 1h30m, 2 hours."""

import math
import re

from softsensor.errors import ConfigError

_SECONDS = {
    spelling: seconds
    for spellings, seconds in {
        "ms": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "w week weeks": 604800,
    }.items()
    for spelling in spellings.split()
}
_PART = r"(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)\s*"


def parse_duration(text: str) -> float:
    """Seconds. Every number but 0 needs a unit: nobody agrees on what a bare 30 means."""
    typed = text.strip().lower()
    if typed == "0":
        return 0.0
    if re.fullmatch(f"(?:{_PART})+", typed):
        parts = re.findall(_PART, typed)
        seconds = sum(float(number) * _SECONDS.get(unit, math.nan) for number, unit in parts)
        if math.isfinite(seconds):
            return seconds
    raise ConfigError(
        f"{text!r} is not a duration; give a number and a unit, such as 90s, 15m, 2h, 1d or 1h30m"
    )


def format_duration(seconds: float) -> str:
    """The spelling that `parse_duration` reads back, to the millisecond."""
    left, text = round(seconds * 1000), ""
    for unit, size in (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000)):
        count, left = divmod(left, size)
        text += f"{count}{unit}" if count else ""
    return text + f"{left / 1000:g}s" if left or not text else text
