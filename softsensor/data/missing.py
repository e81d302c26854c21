"""What historians and spreadsheets write for no value. Where text is a value, these are none."""

import re

_NO_VALUE = re.compile(
    r"|[-–—?.]+|#.*[!?]|#?n/?a|#nv|nan|null|none|[-+]?inf(inity)?|bad([ _]\w+)?|no (good )?data"
    r"|i/o timeout|(comm|calc) fail(ed)?|pt created|scan off|intf shut|not connect(ed)?",
    re.IGNORECASE,
)


def means_no_value(text: str) -> bool:
    return _NO_VALUE.fullmatch(text.strip()) is not None
