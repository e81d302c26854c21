"""Grades come as text or as codes, and frames hold only numbers."""

import hashlib
import math
import re
import unicodedata
from functools import lru_cache

LONGEST_GRADE = 500  # characters
# What historians and spreadsheets write for no value.
_NO_VALUE = re.compile(
    r"|[-–—?.]+|#.*[!?]|#?n/?a|#nv|nan|null|none|[-+]?inf(inity)?|bad([ _]\w+)?|no (good )?data"
    r"|i/o timeout|(comm|calc) fail(ed)?|pt created|scan off|intf shut|not connect(ed)?"
)


def _spelling(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("\0", " ").split())


def means_no_value(text: str) -> bool:
    return _NO_VALUE.fullmatch(_spelling(text)) is not None


@lru_cache(maxsize=1024)
def grade_code(text: str) -> float:
    """The number that stands for a grade, whatever its letter case and spacing. Text that spells a
    number is that code, and a word for no value is NaN."""
    if means_no_value(text):
        return math.nan
    try:
        return float(name := _spelling(text))
    except ValueError:
        return float(int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:6]))
