"""Messages as bytes, and the sockets' addresses and keys. docs/wire.md is the specification."""

import msgpack

from softsensor.errors import Refused

FRAMES = "tcp://127.0.0.1:5550"
PREDICTIONS = "tcp://127.0.0.1:5551"
CONTROL = "tcp://127.0.0.1:5552"
HTTP = "127.0.0.1:8550"

MAX_MESSAGE_BYTES = 4 << 20  # 10,000 rows of 50 tags, or one frame of 50,000 tags
MAX_FRAME_TAGS = 50_000
MAX_LIST = 10_000  # also the rows in one block
LATEST_TIME = 1e11  # the year 5138; a larger time is in milliseconds


def unpack_map(body: bytes) -> dict:
    """MessagePack's own limit on nesting is 1,024 levels."""
    try:
        message = msgpack.unpackb(
            body, max_array_len=MAX_LIST, max_map_len=MAX_FRAME_TAGS, unicode_errors="replace"
        )
    except (ValueError, TypeError, OverflowError) as error:
        detail = str(error)[:100] or type(error).__name__
        raise Refused(f"the message is not MessagePack within the limits ({detail})") from None
    if type(message) is not dict:
        raise Refused("the message must be a MessagePack map")
    return message
