"""MQTT payloads, as different publishers write them."""

import json
import math
from contextlib import suppress

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softsensor.bridges.inbound import BAD, Frame, Reading
from softsensor.bridges.mqtt.messages import Reader, read_lab
from softsensor.errors import Refused
from softsensor.tables import Lab

T = 1_772_344_800.0  # 2026-03-01 06:00 UTC


def read_frames(payload, not_quality=()):
    return Reader(not_quality, lambda doubt: None).frames(payload)


def read_frame(payload):
    (frame,) = read_frames(payload)
    return frame


def read_tag(payload):
    return Reader((), lambda doubt: None).tag(payload)


@pytest.mark.parametrize(
    "payload",
    [
        '{"t": 1772344800, "values": {"a": 1.5, "b": 7}, "quality": {"b": "Bad"}}',
        '{"timestamp": 1772344800000, "a": "1.5", "b": null}',
        '\ufeff{"time": "2026-03-01T07:00:00+01:00", "a": 1.5, "b": NaN}\r\n',
        '{"t": "2026-03-01T06:00:00Z", "values": {"a": 1.5}, "quality": {"b": "bad"}}',
        '{"t": 1772344800, "a": {"value": 1.5}, "b": {"value": 7, "quality": 0}}',
        '{"t": 1772344800, "a": 1.5, "b": "I/O Timeout", "seq": 4}',
        '{"Timestamp": "2026-03-01T06:00:00Z", "a": 1.5, "b": 7, "b.Quality": "BadCommFailure"}',
        '{"ts": 1772344800000, "a": 1.5, "a_q": 192, "b": 7, "b_q": 0, "status": "OK"}',
        '{"t": 1772344800, "values": {"a": 1.5, "b": 7}, "Status": {"a": "Good", "b": "Bad"}}',
        '{"t": 1772344800, "values": [{"id": "a", "v": 1.5}, {"id": "b", "v": 7, "q": false}]}',
        '[{"id": "a", "v": 1.5, "q": true, "t": 1772344800000}, {"name": "b", "t": 1772344800}]',
    ],
)
def test_each_form_of_a_frame_reads_the_same(payload):
    assert read_frame(payload.encode()) == Frame(T, {"a": Reading(1.5), "b": BAD})


@pytest.mark.parametrize(
    "flag",
    [
        '"quality": "bad"',
        '"quality": 0',
        '"Quality": "Bad"',
        '"status": "Bad"',
        '"status": "Gestört"',
        '"q": false',
        '"QC": 24',
        '"status_code": 2147483648',
        '"StatusCode": {"Code": 2156658688, "Symbol": "BadSensorFailure"}',
        '"status": {"connected": false}',
        '"valid": false',
        '"error": true',
        '"Zustand": "BAD_NOT_CONNECTED"',
    ],
)
def test_a_flag_beside_a_value_makes_it_bad_in_every_form(flag):
    assert read_tag(f'{{"value": 1, {flag}}}'.encode())[0] == BAD
    for form in (
        '{"a": 1, FLAG}',
        '{"values": {"a": 1}, FLAG}',
        '{"a": {"value": 1, FLAG}}',
        '{"id": "a", "v": 1, FLAG}',
        '[{"id": "a", "v": 1, FLAG}]',
        '{"values": [{"id": "a", "v": 1}], FLAG}',
    ):
        assert read_frame(form.replace("FLAG", flag).encode()).readings["a"] == BAD, form


def test_text_is_passed_on_unless_it_means_no_value():
    assert read_tag(b'"PP-1100"')[0] == Reading("PP-1100")
    assert read_tag(b'{"value": "B", "quality": "uncertain"}')[0] == Reading("B", "uncertain")
    assert read_frame(b'{"grade": "A 7", "b": "2"}').readings == {
        "grade": Reading("A 7"),
        "b": Reading(2.0),
    }
    for text in ("", "NaN", "No Data", "Error", "x" * 1000):
        assert read_tag(json.dumps(text).encode())[0] == BAD


def test_a_key_of_unknown_meaning_is_named_until_it_is_declared_harmless():
    doubts, payload = [], b'{"value": 3, "unit": "bar", "limit": 9}'
    assert Reader((), doubts.append).tag(payload)[0] == BAD
    assert Reader(["limit"], doubts.append).tag(payload)[0] == Reading(3.0)
    (doubt,) = doubts
    assert "'limit'" in doubt and "`not_quality`" in doubt
    assert read_frames(b'{"status": 1}', ["status"])[0].readings == {"status": Reading(1.0)}


def test_tags_with_the_names_or_words_of_qualities_and_times_stay_tags():
    reader = Reader((), pytest.fail)
    for values in ({"Q": 12.5, "T": 80, "TS": 3, "b": 1}, {"Q": 12, "T": 80, "b": "Bad Input"}):
        (frame,) = reader.frames(json.dumps({"t": T} | values).encode())
        readings = {tag: BAD if x == "Bad Input" else Reading(x) for tag, x in values.items()}
        assert frame == Frame(T, readings)


def test_a_list_gives_a_frame_for_each_time_and_repeats_a_failure_at_the_last():
    records = [("a", 2, True, 20), ("a", 1, True, 10), ("b", 7, False, 5)]
    values = [dict(zip(("id", "v", "q", "t"), each, strict=True)) for each in records]
    assert read_frames(json.dumps({"timestamp": 21, "values": values}).encode()) == [
        Frame(5, {"b": BAD}),
        Frame(10, {"a": Reading(1)}),
        Frame(20, {"a": Reading(2)}),
        Frame(21, {"b": BAD}),
    ]


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (b"81.2\n", (Reading(81.2), None)),
        (b"true", (Reading(1.0), None)),
        (b"null", (BAD, None)),
        (b'{"value": 3, "quality": "UNCERTAIN", "t": 5}', (Reading(3.0, "uncertain"), 5.0)),
        (b'{"value": 3, "quality": false}', (BAD, None)),
        (b'{"id": "a", "v": 3, "q": true, "t": 5}', (Reading(3.0), 5.0)),
        (b'{"Value": 3, "Quality": 192, "Timestamp": 1772344800000}', (Reading(3.0), T)),
    ],
)
def test_a_tag_is_a_number_or_an_object(payload, expected):
    assert read_tag(payload) == expected


def test_a_lab_keeps_its_sensor_revision_and_limit():
    body = {"sensor": "column", "output": "butane", "id": 7, "sampled_at": "2026-03-01T06:00Z"}
    body |= {"value": 1, "revision": 2, "censored": "below", "status": "approved"}
    expected = Lab("7", "column/butane", T, 1.0, None, 2, "below")
    assert read_lab(json.dumps(body).encode()) == expected


@pytest.mark.parametrize(
    ("read", "payload", "words"),
    [
        (read_frame, b'{"t": "2026-03-01 06:00", "a": 1}', "with its zone"),
        (read_frame, b"[" * 100_000, "not JSON"),
        (read_frame, b" " * (2 << 20), "at most"),
        (read_frame, b'{"\\ud800": 1}', "not JSON"),
        (read_frame, b"[1, 2]", "name as `id`"),
        (read_lab, b'{"output": "b", "value": 1, "sampled_at": 1, "Status": "Bad"}', "not good"),
        (read_lab, b'{"output": "b", "value": 1, "sampled_at": 1, "q": 0}', "not good"),
        (read_tag, b"81,2", "not JSON"),
        (read_lab, b'{"output": "butane", "value": 1}', "needs `sampled_at`"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_what_cannot_be_read_is_refused_with_the_cause(read, payload, words):
    with pytest.raises(Refused, match=words):
        read(payload)


KEYS = st.sampled_from(
    ["t", "values", "value", "quality", "output", "sampled_at", "id", "a", "v", "q", "a_q", "Time"]
)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.just(10**400),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, JSON) | JSON)
def test_any_json_is_refused_or_fit_for_the_wire(body):
    payload = json.dumps(body).encode()
    for read in (read_tag, read_lab):
        with suppress(Refused):
            msgpack.packb(read(payload))
    with suppress(Refused):
        for frame in read_frames(payload):
            assert 0 <= frame.t < 1e11
            numbers = [x for x in frame.readings.values() if not isinstance(x.value, str)]
            assert all(x == BAD or math.isfinite(x.value) for x in numbers)
