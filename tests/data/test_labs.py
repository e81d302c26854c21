import numpy as np
import polars as pl
import pytest

from softsensor.data import ReadOptions, read_history, read_labs, write_labs, write_table
from softsensor.errors import DataError
from softsensor.tables import Lab, iso

HOUR = 3600.0
T0, T1, T2, T3, T8, T9 = (iso(hour * HOUR) for hour in (0, 1, 2, 3, 8, 9))
LAYOUTS = {
    "clean": [
        "sampled_at,reported_at,output,value",
        f"{T8},{T9},S,<0.1",
        f"{T0},{T2},Kappa,23.5",
        f"{T0},{T2},S,0.4",
    ],
    "wide": ["Reported,Sampled,Kappa,S,Analyst", f"{T2},{T0},23.5,0.4,Bo", f"{T9},{T8},,< 0.1,Al"],
    "LIMS": [
        "Date Received;Sample Date;Sample Time;Test;Result;Units;Status;Result Date;Result Time",
        "1970-01-01 00:30;1970-01-01;00:00;Kappa;23,5;-;Fail;1970-01-01;02:00",
        "1970-01-01 00:30;1970-01-01;00:00;S;0,4;%;Approved;1970-01-01;02:00",
        "1970-01-01 08:30;1970-01-01;08:00;S;<0,1;%;Approved;1970-01-01;09:00",
        "1970-01-01 08:30;1970-01-01;08:00;Kappa;pending;-;;;",
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_labs(save, layout):
    assert read_labs(save(*LAYOUTS[layout]))[0] == [
        Lab(T0, "Kappa", 0, 23.5, 2 * HOUR),
        Lab(T0, "S", 0, 0.4, 2 * HOUR),
        Lab(T8, "S", 8 * HOUR, 0.1, 9 * HOUR, censored="below"),
    ]


def test_columns_with_unknown_names_can_be_named(save):
    file = save("p,q,r,s,u", f"{T2},{T0},Kappa,23.5,7")
    with pytest.raises(DataError, match="--lab-column time=NAME"):
        read_labs(file)
    options = ReadOptions(lab_columns={"time": "q", "reported": "p", "tag": "r", "value": "s"})
    assert read_labs(file, options)[0] == [Lab(T0, "Kappa", 0, 23.5, 2 * HOUR)]


def test_retests_rise_in_order_of_report_and_survive_conversion(save, tmp_path):
    file = save(
        "Sample ID,Sampled,Reported,Test,Result,Status",
        f"S-1,{T0},{T3},Kappa,5.2,Final",
        f"S-1,{T0},{T1},Kappa,<0.1,Final",
        f"S-1,{T0},{T2},kappa,,Withdrawn",
    )
    labs, _ = read_labs(file * 2)
    assert labs == [
        Lab("S-1", "Kappa", 0, 0.1, HOUR, 0, "below"),
        Lab("S-1", "Kappa", 0, 0.1, 2 * HOUR, 1, withdrawn=True),
        Lab("S-1", "Kappa", 0, 5.2, 3 * HOUR, 2),
    ]
    write_labs(tmp_path / "clean.csv", labs)
    assert read_labs([tmp_path / "clean.csv"])[0] == labs


def test_a_longer_export_keeps_earlier_ids_and_revisions(save):
    lines = ["time,y", f"{T0},52", f"{T0},5.2", f"{T8},5.2", f"{T8},5.3"]
    before, after = read_labs(save(*lines[:4]))[0], read_labs(save(*lines))[0]
    assert after[:3] == before
    assert [(lab.value, lab.revision) for lab in after] == [(52, 0), (5.2, 1), (5.2, 0), (5.3, 1)]


def test_an_id_used_again_is_another_sample(save):
    labs, _ = read_labs(save("Sample No,time,y", f"1,{T0},4", f"1,{T8},5"))
    assert [(lab.id, lab.revision) for lab in labs] == [("1", 0), (f"1@{T8}", 0)]


def test_sample_points_are_not_mixed(save):
    file = save("time,Sample Point,Test,Result", f"{T0},Top,C4,9", f"{T0},Bottom,C4,1")
    assert {lab.output: lab.value for lab in read_labs(file)[0]} == {"Top C4": 9, "Bottom C4": 1}


def test_units_are_not_mixed(save):
    with pytest.raises(DataError, match="'S' is given in '%', 'ppm'"):
        read_labs(save("time,Test,Result,Unit", f"{T0},S,0.1,%", f"{T8},S,1000,ppm"))


def test_a_report_cannot_precede_its_sample(save):
    labs, notes = read_labs(save("sampled,reported,y", f"{T0},{T1},1", f"{T8},{T2},2"))
    assert [lab.reported_at for lab in labs] == [HOUR, None]
    assert "before the sample was taken" in " ".join(notes)
    with pytest.raises(DataError, match="reported before their sample"):
        read_labs(save("sampled,reported,y", f"{T1},{T0},1", f"{T8},{T2},2"))


def test_a_report_with_only_a_date_counts_from_the_end_of_that_day(save):
    labs, _ = read_labs(save("sampled,reported,y", "1970-01-01 08:00,1970-01-01,1"))
    assert labs[0].reported_at == 24 * HOUR


def test_an_output_is_never_left_among_the_tags(save):
    frames = save("time,a,KAPPA", f"{T0},1,23.5")
    labs = save("time,Kappa,S", f"{T0},23.5,1", name="labs.csv")
    history = read_history(frames, labs, ["Kappa"], lab_delay=5400)
    assert history.frames.tags == ("a",)
    assert history.labs == [Lab(T0, "Kappa", 0, 23.5, 5400)]
    assert "give the answer away ('KAPPA')" in " ".join(history.notes)
    assert "1h30m after sampling" in " ".join(history.notes)
    with pytest.raises(DataError, match="'Kapa'; choose among 'Kappa', 'S'"):
        read_history(frames, labs, ["Kapa"])


@pytest.mark.parametrize(
    "lines",
    [
        ["time,a,y", f"{T0},1,<0.1", f"{T1},2,", f"{T2},3,4"],
        ["time,tag,value", f"{T0},y,<0.1", f"{T2},y,4", *(f"{t},a,1" for t in (T0, T1, T2))],
    ],
)
def test_an_output_column_becomes_labs(save, lines):
    frames, labs, _ = read_history(save(*lines), outputs=["y"], options=ReadOptions(tags=["a"]))
    assert (frames.tags, len(frames)) == (("a",), 3)
    assert labs == [Lab(T0, "y", 0, 0.1, censored="below"), Lab(T2, "y", 2 * HOUR, 4)]


def result_rows(tmp_path, values, as_lab_file=False):
    path, times = tmp_path / "a.csv", 60.0 * np.arange(len(values))
    write_table(path, times, {"y": values} if as_lab_file else {"a": times, "y": values})
    labs = read_labs([path])[0] if as_lab_file else read_history([path], outputs=["y"]).labs
    return [round(lab.sampled_at / 60) for lab in labs]


RESULTS = np.random.default_rng(0).normal(50, 3, 40).round(2)


@pytest.mark.parametrize("every", [2, 5, 120])
@pytest.mark.parametrize("as_lab_file", [False, True])
def test_held_values_collapse_to_the_results(tmp_path, every, as_lab_file):
    rows = result_rows(tmp_path, np.repeat(RESULTS, every), as_lab_file)
    assert rows == list(range(0, 40 * every, every))


@pytest.mark.parametrize(("every", "decimals"), [(3, 12), (120, 12), (120, 4), (60, 3)])
def test_interpolated_values_collapse_to_the_results(tmp_path, every, decimals):
    corners = every * np.arange(40)
    values = np.interp(np.arange(corners[-1] + 1), corners, RESULTS).round(decimals)
    assert result_rows(tmp_path, values) == corners.tolist()


def test_coarsely_rounded_interpolation_leaves_few_false_results(tmp_path):
    values = np.interp(np.arange(39 * 240 + 1), 240 * np.arange(40), RESULTS).round(2)
    assert 38 <= len(result_rows(tmp_path, values)) <= 50


@pytest.mark.parametrize(("noise", "decimals"), [(0.2, 1), (0.01, 3), (0, 8)])
def test_a_fresh_value_in_each_row_is_kept(tmp_path, noise, decimals):
    values = 5 + np.sin(np.arange(3000) / 50) + np.random.default_rng(1).normal(0, noise, 3000)
    assert len(result_rows(tmp_path, values.round(decimals))) == 3000


def test_later_rows_do_not_change_which_earlier_ones_are_results(tmp_path):
    fresh = np.random.default_rng(2).normal(5, 0.2, 300).round(1)
    rows = result_rows(tmp_path, np.r_[fresh, np.zeros(5000)])
    assert rows[:300] == list(range(300))
    assert len(rows) < 315


def test_equal_results_hours_apart_are_all_real(save):
    assert (
        len(read_labs(save("time,pH", *(f"{iso(8 * HOUR * n)},7.1" for n in range(30))))[0]) == 30
    )


def test_a_result_that_a_historian_flagged_is_not_a_lab(save):
    labs, _ = read_labs(save("tag,time,value,quality", f"y,{T0},4,192", f"y,{T8},5,0"))
    assert [lab.value for lab in labs] == [4]


def test_products_sampled_together_are_not_retests(save):
    labs, _ = read_labs(save("Time,Product,C4,C5", f"{T0},Top,9,1", f"{T0},Bottom,2,8"))
    assert {lab.output for lab in labs} == {"Top C4", "Top C5", "Bottom C4", "Bottom C5"}


def test_a_result_after_midnight_is_reported_the_next_day(save):
    labs, _ = read_labs(save("Date,Result time,Sample time,y", "1970-01-01,01:00,22:00,5"))
    assert labs == [Lab(iso(22 * HOUR), "y", 22 * HOUR, 5, 25 * HOUR)]


@pytest.mark.parametrize(("title", "names"), [("Quality", ["C4", "C5"]), ("output", ["10", "95"])])
def test_outputs_are_told_apart_under_unusual_names(save, title, names):
    file = save(f"time,{title},value", f"{T0},{names[0]},1", f"{T8},{names[1]},2")
    assert [lab.output for lab in read_labs(file)[0]] == names


def test_ids_stored_as_floats_are_those_of_a_text_export(tmp_path):
    table = {"id": [1042.0, np.nan], "Sampled": [iso(0), iso(86400)], "C4": [1.5, 2.5]}
    pl.DataFrame(table).write_parquet(tmp_path / "a.parquet")
    assert [lab.id for lab in read_labs([tmp_path / "a.parquet"])[0]] == ["1042", iso(86400)]
