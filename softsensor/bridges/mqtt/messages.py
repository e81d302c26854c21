"""JSON payloads to frames, readings and labs."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from softsensor.bridges.inbound import BAD, Frame, Reading, text_reading
from softsensor.bridges.mqtt import quality
from softsensor.bridges.mqtt.quality import folded
from softsensor.errors import Refused
from softsensor.strict import explain
from softsensor.tables import Lab
from softsensor.wire import LATEST_TIME
from softsensor.wire.control import LabResult

MOST_BYTES = 1 << 20  # a frame of 20,000 tags. The parser limits nesting to 200 levels.
MOST_TAGS = 20_000
TIME_KEYS = ("t", "time", "timestamp")
# These may be tags too, so they are times only if they hold one from after the year 2001.
OTHER_TIME_KEYS, EARLIEST_TIME = (*TIME_KEYS, "ts", "datetime", "sourcetimestamp"), 1e9
VALUE_KEYS, ID_KEYS = ("value", "v", "val"), ("id", "name", "tag")
LABELS = {*ID_KEYS, "seq", "sensor", "source", "description", "type", "datatype", "unit", "units"}
# The quality of one tag, as in TI101.Quality.
_COMPANION = re.compile(rf"(.+)[._/ -](?:{'|'.join(quality.NAMES)})", re.IGNORECASE)
NO_VALUES = f"a frame needs `values`: an object or a list of 1 to {MOST_TAGS} tags"

Body = dict[str, Any]


class Reader:
    """A value is good only if no key beside it may say otherwise.

    `doubt` is told of each key that makes values bad because its meaning is not known.
    """

    def __init__(self, not_quality: Collection[str], doubt: Callable[[str], None]) -> None:
        self._not_quality, self._doubt = set(not_quality), doubt
        self._tags = set(not_quality)  # keys of frames that are known to be no quality

    def frames(self, payload: bytes) -> list[Frame]:
        """One frame, or one for each time in a list. With no time, it is of this moment."""
        body = _json(payload)
        if isinstance(body, list) or (isinstance(body, dict) and _is_record(body)):
            body = {"values": body if isinstance(body, list) else [body]}
        if not isinstance(body, dict):
            raise Refused("the message must be a JSON object or a list")
        stamp = _pop_time(body)
        values = body.pop("values") if (nested := "values" in body) else body
        if not (isinstance(values, dict | list) and 0 < len(values) <= MOST_TAGS):
            raise Refused(NO_VALUES)
        tags = set(values if isinstance(values, dict) else map(_id, values))
        stated = [*self._qualities(body, tags, nested)]
        overall = quality.worst(word for tag, word in stated if tag is None)
        words = defaultdict[str, str](lambda: overall)
        for tag, word in stated:
            if tag is not None:
                words[tag] = quality.worst([words[tag], word])
        if isinstance(values, list):
            return self._by_time(values, stamp, words)
        flagged = {tag: BAD for tag, word in words.items() if word != "good"}
        given = {t: self._reading(x, words[t]) for t, x in values.items() if nested or t != "seq"}
        if not given:
            raise Refused(NO_VALUES)
        return [Frame(time.time() if stamp is None else stamp, flagged | given)]

    def tag(self, payload: bytes) -> tuple[Reading, float | None]:
        """A bare number or string, or an object with `value`; and its time, if it has one."""
        body = _json(payload)
        if isinstance(body, list) or (isinstance(body, dict) and not _key(body, VALUE_KEYS)):
            raise Refused("a tag's message must be a number, a string or an object with `value`")
        stamp = _pop_time(body) if isinstance(body, dict) else None
        return self._reading(body, "good"), stamp

    def _qualities(
        self, body: Body, tags: set[str], nested: bool
    ) -> Iterator[tuple[str | None, str]]:
        """Each quality that is stated, with its tag or None for all. Its key leaves `body`."""
        for key in [key for key in body if key not in self._tags]:
            given, companion = body[key], _COMPANION.fullmatch(key)
            owner = companion[1] if companion and companion[1] in tags else None
            if key != "quality" and (_is_fraction(given) or not (owner or _names_quality(key))):
                if _may_be_alarm(key, given, nested):
                    yield None, self._unclear(key, given)
                elif _is_measurement(given) and len(self._tags) < MOST_TAGS:
                    self._tags.add(key)
            elif isinstance(given, dict) and not owner and _is_by_tag(key, given, tags):
                yield from ((tag, self._stated(key, word)) for tag, word in body.pop(key).items())
            else:
                yield owner, self._stated(key, body.pop(key))

    def _by_time(
        self, records: list[Body], sent_at: float | None, words: dict[str, str]
    ) -> list[Frame]:
        arrived, frames = time.time(), defaultdict[float, dict[str, Reading]](dict)
        for record in records:
            tag, stamp = _id(record), _pop_time(record)
            moment = next(each for each in (stamp, sent_at, arrived) if each is not None)
            frames[moment][tag] = self._reading(record, words[tag])
        # A failed tag may keep the time of its last good value, and would be dropped as late.
        latest = {tag: each for t in sorted(frames) for tag, each in frames[t].items()}
        if failed := {tag: each for tag, each in latest.items() if each.quality != "good"}:
            frames[max(sent_at or 0, *frames)] |= failed
        return [Frame(t, frames[t]) for t in sorted(frames)]

    def _reading(self, value: Any, word: str) -> Reading:
        if isinstance(value, dict):
            key = _key(value, VALUE_KEYS)
            beside = [self._beside(k, given) for k, given in value.items() if key and k != key]
            value, word = value.get(key), quality.worst([word, *beside])
        number = _number(value)
        if number is None and isinstance(value, str) and quality.word_in(value) in (None, "good"):
            return text_reading(value, word)
        return BAD if number is None or word == "bad" else Reading(number, word)

    def _beside(self, key: str, given: Any) -> str:
        name = folded(key)
        if key in self._not_quality or name in LABELS or name in OTHER_TIME_KEYS or given is None:
            return "good"
        if _names_quality(key):
            return self._stated(key, given)
        return quality.word_in(given) or self._unclear(key, given)

    def _stated(self, key: str, given: Any) -> str:
        return quality.stated_by(given) or self._unclear(key, given)

    def _unclear(self, key: str, given: Any) -> str:
        self._doubt(
            f"the values beside {key[:50]!r}: {str(given)[:50]!r} count as bad; "
            "if that key is no quality, list it in `not_quality`"
        )
        return "bad"


def read_lab(payload: bytes) -> Lab:
    """The wire's lab request. If it names a sensor, the lab's output is SENSOR/OUTPUT."""
    if not isinstance(body := _json(payload), dict):
        raise Refused("the message must be a JSON object")
    if body.get("sampled_at") is not None:
        body["sampled_at"] = _time(body["sampled_at"])
    try:
        request = LabResult.model_validate(body | {"op": "lab"})
    except ValidationError as error:
        raise Refused(explain(error)) from None
    for key, given in body.items():
        if _names_quality(key) and not request.withdrawn:
            # A lab system has words of its own for a result that stands, such as "approved".
            is_stage = folded(key) == "status" and isinstance(given, str)
            if (quality.stated_by(given) or ("good" if is_stage else "bad")) != "good":
                raise Refused(f"its `{key}` is not good")
    prefix = f"{request.sensor}/" if request.sensor else ""
    return request.lab()._replace(output=prefix + request.output)


def _json(payload: bytes) -> Any:
    if len(payload) > MOST_BYTES:
        raise Refused(f"a message may be at most {MOST_BYTES} bytes")
    try:
        return from_json(payload.decode("utf-8-sig"))
    except ValueError as error:
        raise Refused(f"the message is not JSON in UTF-8 ({error})") from None


def _key(body: Body, names: tuple[str, ...]) -> str:
    """The key that has the first of these names, in any letter case, or else an empty one."""
    keys = {key.lower(): key for key in body}
    return next((name if name in body else keys[name] for name in names if name in keys), "")


def _is_record(body: Body) -> bool:
    """Whether it is one tag's name and value. A flat frame may have tags called ID and V."""
    return (
        isinstance(body.get("id"), str) and "values" not in body and bool({"v", "value"} & {*body})
    )


def _id(record: Any) -> str:
    name = record.get(_key(record, ID_KEYS)) if isinstance(record, dict) else None
    if not (name and isinstance(name, str)):
        raise Refused("each entry of a list needs the tag's name as `id`, and its value as `v`")
    return name


def _is_by_tag(key: str, given: Body, tags: set[str]) -> bool:
    """Or else it is one status in parts. On the wire, `quality` may name tags that are left out."""
    if key == "quality":
        return not any(folded(part) in ("code", "symbol", "value") for part in given.keys() - tags)
    return not given or not tags.isdisjoint(given)


def _names_quality(key: str) -> bool:
    return folded(key) in quality.NAMES


def _may_be_alarm(key: str, given: Any, nested: bool) -> bool:
    """For a key that is not named as a quality. In a flat frame, a Boolean is usually a tag."""
    if isinstance(given, bool):
        return nested or (given and key.isalpha() and quality.word_in(key.lower()) == "bad")
    return folded(key) not in LABELS and quality.word_in(given) not in (None, "good")


def _is_measurement(given: Any) -> bool:
    return not isinstance(given, bool) and _number(given) is not None


def _number(given: Any) -> float | None:
    try:
        return number if math.isfinite(number := float(given)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def _is_fraction(given: Any) -> bool:
    """No quality code is one, so its key is a tag, such as a flow called Q."""
    return isinstance(given, float) and math.isfinite(given) and not given.is_integer()


def _pop_time(body: Body) -> float | None:
    found = [body.pop(key) for key in TIME_KEYS if key in body]
    if (given := next((each for each in found if each is not None), None)) is not None:
        return _time(given)
    for key, given in body.items():
        if folded(key) in OTHER_TIME_KEYS and _looks_like_time(given):
            return _time(body.pop(key))
    return None


def _looks_like_time(given: Any) -> bool:
    if isinstance(given, str):
        return bool(re.search(r"\d:\d\d|^\d{10}", given))
    return type(given) in (int, float) and given >= EARLIEST_TIME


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
