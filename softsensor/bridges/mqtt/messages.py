"""JSON payloads to frames, readings and labs."""

import math
import time
from datetime import datetime
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from softsensor.bridges.inbound import BAD, Frame, Reading
from softsensor.errors import Refused
from softsensor.strict import explain
from softsensor.tables import Lab
from softsensor.wire import LATEST_TIME
from softsensor.wire.control import LabResult

MOST_BYTES = 1 << 20  # a frame of 20,000 tags. The parser limits nesting to 200 levels.
MOST_TAGS = 20_000
TIME_KEYS = ("t", "time", "timestamp")
NOT_TAGS = {*TIME_KEYS, "quality", "seq"}


def read_frame(payload: bytes) -> Frame:
    """The wire's frame, or a flat object of tags. With no time, it is of this moment."""
    body = _object(payload)
    quality, values = body.get("quality"), body["values"] if "values" in body else _flat(body)
    if not isinstance(values, dict) or not 0 < len(values) <= MOST_TAGS:
        raise Refused(f"a frame needs `values`, an object of 1 to {MOST_TAGS} tags and numbers")
    qualities = quality if isinstance(quality, dict) else dict.fromkeys(values, quality)
    readings = {tag: _reading(value, qualities.get(tag)) for tag, value in values.items()}
    flagged = {tag: BAD for tag in qualities.keys() - values if _quality(qualities[tag]) != "good"}
    stamp = _stamp(body)
    return Frame(time.time() if stamp is None else stamp, flagged | readings)


def _flat(body: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in body.items() if key not in NOT_TAGS}


def read_tag(payload: bytes) -> tuple[Reading, float | None]:
    """A bare number, or an object with `value`; and its time, if it has one."""
    body = _json(payload)
    if not isinstance(body, dict):
        return _reading(body, None), None
    if "value" not in body:
        raise Refused("a tag's message must be a number, or an object with `value`")
    return _reading(body["value"], body.get("quality")), _stamp(body)


def read_lab(payload: bytes) -> Lab:
    """The wire's lab request. If it names a sensor, the lab's output is SENSOR/OUTPUT."""
    body = _object(payload)
    if body.get("sampled_at") is not None:
        body["sampled_at"] = _time(body["sampled_at"])
    try:
        request = LabResult.model_validate(body | {"op": "lab"})
    except ValidationError as error:
        raise Refused(explain(error)) from None
    prefix = f"{request.sensor}/" if request.sensor else ""
    return request.lab()._replace(output=prefix + request.output)


def _json(payload: bytes) -> Any:
    if len(payload) > MOST_BYTES:
        raise Refused(f"a message may be at most {MOST_BYTES} bytes")
    try:
        return from_json(payload.decode("utf-8-sig"))
    except ValueError as error:
        raise Refused(f"the message is not JSON in UTF-8 ({error})") from None


def _object(payload: bytes) -> dict[str, Any]:
    if not isinstance(body := _json(payload), dict):
        raise Refused("the message must be a JSON object")
    return body


def _stamp(body: dict[str, Any]) -> float | None:
    return next((_time(body[key]) for key in TIME_KEYS if body.get(key) is not None), None)


def _time(given: Any) -> float:
    """Seconds or milliseconds since 1970, or ISO 8601 with a zone."""
    try:
        if isinstance(given, str) and (moment := datetime.fromisoformat(given)).tzinfo:
            given = moment.timestamp()
    except (ValueError, OverflowError):
        pass
    if type(given) not in (int, float) or not 0 <= given < 1000 * LATEST_TIME:
        raise Refused(
            f"{str(given)[:40]!r} is not a time; give seconds since 1970, "
            "or ISO 8601 with its zone, as in 2026-03-01T06:00:00Z"
        )
    return given / 1000 if given >= LATEST_TIME else float(given)


def _quality(word: Any) -> str:
    """Numbers are bad, as their meaning is not known: 0 is good in OPC UA and bad in OPC DA."""
    if word is None or word is True:
        return "good"
    return word.lower() if str(word).lower() in ("good", "uncertain") else "bad"


def _reading(value: Any, word: Any) -> Reading:
    if isinstance(value, dict) and _quality(word) == "good":
        value, word = value.get("value"), value.get("quality")
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return BAD
    quality = _quality(word)
    return Reading(number, quality) if math.isfinite(number) and quality != "bad" else BAD
