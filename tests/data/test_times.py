from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softsensor.data import ReadOptions, parse_duration, parse_time, read_frames, read_history
from softsensor.data.durations import format_duration
from softsensor.data.times import slice_stamps, split_stamps
from softsensor.errors import ConfigError, DataError, SoftsensorError

BERLIN = ReadOptions(timezone="Europe/Berlin")
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def table(stamps):
    return ["time;a", *(f"{stamp};{row}" for row, stamp in enumerate(stamps))]


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-13T18:30:00Z",
        "2024-03-14T00:00:00+05:30",
        "2024-03-13 13:30:00.000 -0500",
        "2024-03-13 19:30 CET",
        "2024-03-13 20:30 UTC+2",
        "2024/3/13 18:30",
        "2024.03.13 18:30:00,0",
        "13.03.2024, 18:30",
        "3/13/2024 6:30:00 PM",
        "13/03/2024 06:30 p.m.",
        "13-Mar-24 18:30:00",
        "13. März 2024 18:30",
        "March 13th, 2024 at 6:30pm",
        "Wed, 13 Mar 2024 18:30:00 GMT",
        "Wed Mar 13 18:30:00 2024",
        "18:30 13.03.2024",
        "2024年3月13日 18:30",
        "20240313T183000Z",
        "202403131830",
        "13MAR2024:18:30:00",
        "13.03.2024 18.30.00",
        "13.03.2024 18:30:00:000",
        "1710354600",
        "1710354600000",
        "45364,77083",
    ],
)
def test_each_spelling_is_the_same_time(save, spelling):
    assert read_frames(save(*table([spelling])))[0].times.tolist() == [utc("2024-03-13 18:30")]


@seeded
@given(
    st.datetimes(datetime(1971, 1, 1), datetime(2068, 1, 1)),
    st.sampled_from([("%d/%m/%y", "dmy"), ("%m-%d-%Y", "mdy"), ("%F", "dmy"), ("%b %d %Y", None)]),
    st.sampled_from(["%H:%M:%S.%f", "%I:%M:%S.%f %p"]),
)
def test_any_time_survives_being_spelled(time, date, clock):
    read = parse_time(time.strftime(f"{date[0]} {clock}"), ReadOptions(date_order=date[1]))
    assert read == pytest.approx(time.replace(tzinfo=UTC).timestamp(), abs=1e-6)


@seeded
@given(st.text("0123456789-+/:. TZMar²", max_size=24))
def test_any_text_is_a_time_or_is_refused(text):
    try:
        time = parse_time(text, BERLIN)
    except SoftsensorError as error:
        assert text.strip()[:3] in str(error)
    else:
        assert utc("1899-12-30") < time < utc("2201-01-01")


@pytest.mark.parametrize("text", ["", "soon", "2024-02-30", "2024-03-13 25:00", "30000"])
def test_a_typed_time_must_exist(text):
    with pytest.raises(ConfigError, match="is not a time"):
        parse_time(text, ReadOptions())


def test_a_typed_time_is_in_the_given_zone():
    assert parse_time("2024-07-01", BERLIN) == utc("2024-06-30 22:00")
    assert parse_time("2024-07-01T00:00Z", BERLIN) == utc("2024-07-01")


def test_day_or_month_first_is_never_guessed(save):
    file = save(*table(["04/03/2024 00:00", "05/03/2024 00:00"]))
    with pytest.raises(DataError, match="--date-order dmy or --date-order mdy"):
        read_frames(file)
    assert read_frames(file, ReadOptions(date_order="mdy"))[0].times[0] == utc("2024-04-03")


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%y-%m-%d"])
def test_one_late_date_settles_the_order(save, form):
    times = [datetime(2024, 3, 1, tzinfo=UTC) + timedelta(hours=n) for n in range(13 * 24)]
    frames, _ = read_frames(save(*table(time.strftime(f"{form} %H:%M") for time in times)))
    assert frames.times.tolist() == [time.timestamp() for time in times]


@pytest.mark.parametrize("order", [None, "dmy"])
def test_dates_in_both_orders_are_refused(save, order):
    with pytest.raises(DataError, match="--date-order"):
        read_frames(save(*table(["13/03/2024", "03/14/2024"])), ReadOptions(date_order=order))


@pytest.mark.parametrize("night", ["2024-03-30 20:00", "2024-10-26 20:00"])
@pytest.mark.parametrize("step", [1200, 3600, 7200])
@pytest.mark.parametrize("direction", [1, -1])
def test_local_time_reads_through_both_clock_changes(save, night, step, direction):
    times = [utc(night) + step * n for n in range(30)]
    shown = [f"{datetime.fromtimestamp(t, ZoneInfo('Europe/Berlin')):%F %T}" for t in times]
    frames, _ = read_frames(save(*table(shown[::direction])), BERLIN)
    assert frames.times.tolist() == times
    assert frames.values[::direction, 0].tolist() == list(range(30))


def test_a_long_file_repeats_the_hour_for_each_tag(save):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    rows = [f"2024-10-27 {clock},{tag},{n}" for n, clock in enumerate(clocks) for tag in "ab"]
    file = save("time,tag,value", *rows)
    assert read_frames(file, BERLIN)[0].values.tolist() == [[n, n] for n in range(6)]
    with pytest.raises(DataError, match="--timezone"):
        read_frames(file)


def test_a_lone_time_in_the_repeated_hour_needs_a_choice(save):
    file = save(*table(["2024-10-27 02:30", "2024-10-27 09:00"]))
    with pytest.raises(DataError, match="--clock-change"):
        read_frames(file, BERLIN)
    for choice, first in (("first", "00:30"), ("second", "01:30"), ("drop", "08:00")):
        frames, _ = read_frames(file, ReadOptions(timezone="Europe/Berlin", clock_change=choice))
        assert frames.times[0] == utc(f"2024-10-27 {first}")


def test_a_time_that_the_clocks_skipped_is_refused(save):
    with pytest.raises(DataError, match="02:30:00 never happened"):
        read_frames(save(*table(["2024-03-31 02:30"])), BERLIN)


def test_local_labs_meet_a_zoned_historian_only_with_a_zone(save):
    frames = save(*table(["2024-07-01T10:00Z"]))
    labs = save("sampled,y", "2024-07-01 12:00,1", name="labs.csv")
    with pytest.raises(DataError, match=r"export\.csv.*labs\.csv.*--timezone"):
        read_history(frames, labs)
    history = read_history(frames, labs, options=BERLIN)
    assert history.labs[0].sampled_at == history.frames.times[0]


def test_labs_can_have_their_own_zone_and_date_order(save):
    frames = save(*table(["07/01/2024 10:00"]))
    labs = save("sampled,y", "01/07/2024 12:00,1", name="labs.csv")
    options = ReadOptions(date_order="mdy", lab_date_order="dmy", lab_timezone="Europe/Berlin")
    history = read_history(frames, labs, options=options)
    assert history.labs[0].sampled_at == history.frames.times[0] == utc("2024-07-01 10:00")


def test_dates_that_a_spreadsheet_half_swapped_are_refused(save):
    with pytest.raises(DataError, match="swapped their day and month"):
        read_frames(save(*table(["2024-11-03", "2024-12-03", "13/03/2024"])))


def test_a_title_can_state_the_zone(save):
    frames, _ = read_frames(save("Time (UTC),a", "2024-07-01 10:00,1"), BERLIN)
    assert frames.times[0] == utc("2024-07-01 10:00")


def test_a_few_bad_times_are_dropped_and_many_are_refused(save):
    good = [f"2024-02-{day} 10:00" for day in range(10, 30)]
    frames, notes = read_frames(save(*table([*good, "2024-02-30 10:00"])))
    assert len(frames) == 20
    assert "'2024-02-30 10:00' at line 22" in " ".join(notes)
    with pytest.raises(DataError, match="'########' at line 22"):
        read_frames(save(*table(good + ["########"] * 5)))


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1h30m", 5400), ("1.5 Days", 129600), ("0", 0)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "30", "-1h", "1 month", "h", "1h30"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(ConfigError, match="such as 90s"):
        parse_duration(text)


@seeded
@given(st.integers(0, 10**10))
def test_a_duration_reads_back(milliseconds):
    seconds = milliseconds / 1000
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, abs=1e-6)


@given(
    st.lists(st.datetimes(datetime(1950, 1, 1), datetime(2100, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%Y-%m-%dT", "%d.%m.%Y ", "%m/%d/%Y "]),
    st.sampled_from(["%H:%M", "%H:%M:%S", "%H:%M:%S.000"]),
    st.sampled_from(["", "Z", "+05:30", "-0800", "+01"]),
)
def test_slicing_stamps_agrees_with_parsing_them(times, date, clock, zone):
    texts = pl.Series([time.strftime(date + clock + zone) for time in times])
    assert slice_stamps(texts).equals(split_stamps(texts))
