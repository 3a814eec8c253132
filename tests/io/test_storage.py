"""How a value is stored, and which rows come with it, changes no answer."""

import io
import json
import zipfile
from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import leastloss as ll
from leastloss._io import arrow, delimited
from leastloss._io.clock import seconds_in
from leastloss._io.singles import shortest_decimals
from leastloss._io.sources import open_table
from leastloss.sklearn import AdditiveRegressor

RATIOS = np.tile([0.1, 0.2, 0.3, 0.4, 0.5, 0.6], 20)


@pytest.fixture
def write(tmp_path):
    def write(*lines):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_text("\n".join(lines) + "\n", "utf-8")
        return path

    return write


def codes_of(model):
    return {note.code for note in model.notes}


def test_a_single_is_read_as_its_shortest_decimal():
    rng = np.random.default_rng(0)
    powers = np.float32([*2.0 ** np.arange(-30, 30), *10.0 ** np.arange(-9, 9)])
    singles = np.concatenate(
        [
            rng.integers(0x7F000000, size=20_000, dtype=np.uint32).view(np.float32),
            np.float32(rng.normal(size=40_000) * 10.0 ** rng.integers(-4, 7, 40_000)),
            np.float32([0, np.nan, np.inf, -np.inf, 999_999.94]),
            *(np.nextafter(powers, np.float32(end)) for end in (0, np.inf)),
            powers,
        ]
    )
    expected = singles.astype(str).astype(float)
    np.testing.assert_array_equal(shortest_decimals(singles), expected)
    assert shortest_decimals(np.float16([0.1, 2.3])).tolist() == [0.1, 2.3]


@pytest.mark.parametrize(
    "model_class",
    [ll.Scorecard(l1=0.001), ll.RiskScore(), ll.Additive(l1=0.001, shapes="steps"), ll.Lookup()],
)
def test_single_and_double_precision_give_the_same_decisions(model_class):
    double = pl.DataFrame({"x": RATIOS, "y": RATIOS > 0.35})
    single = double.cast({"x": pl.Float32})
    widened = single.cast({"x": pl.Float64})
    for training, new in ((double, single), (single, double), (single, widened), (widened, single)):
        model = ll.fit(training, "y", model_class)
        assert model.predict(new).tolist() == model.predict(training).tolist()
    model = ll.fit(double, "y", model_class)
    assert ll.verify(model, single).passed
    assert model.predict(single.to_pandas()[["x"]].iloc[1]) == model.predict({"x": 0.2})


def test_float32_arrays_and_parts_read_like_frames(tmp_path):
    x, y = RATIOS[:, None], (RATIOS > 0.35) * 0.7
    fitted = AdditiveRegressor(l1=0.001, shapes="steps").fit(x, y)
    assert fitted.predict(np.float32(x)).tolist() == fitted.predict(x).tolist()
    frame = pl.DataFrame({"x": RATIOS, "y": y})
    frame.write_parquet(tmp_path / "0.parquet")
    frame.cast(pl.Float32).write_parquet(tmp_path / "1.parquet")
    assert ll.verify(ll.fit(tmp_path, "y", ll.Linear()), pl.concat([frame] * 2)).passed
    assert open_table(tmp_path).frame["x"].n_unique() == 6


def test_a_model_of_format_2_reads_as_it_did(tmp_path):
    formula = ll.Formula("CASE WHEN x <= 0.2 AND day < '2024-01-20' THEN 1 ELSE 0 END")
    model = ll.fit(
        {"x": [0.1, 0.3], "day": [date(2024, 1, 1)] * 2, "y": [1.0, 0.5]},
        "y",
        formula,
        loss="squared",
    )
    model.save(path := tmp_path / "model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    ll.load(path).save(path)
    rows = {"x": np.float32([0.2, 0.1]), "day": ["13/01/2024", "02/01/2024"]}
    assert ll.load(path).predict(rows).tolist() == [0, 1]
    assert model.predict(ll.Input(rows, date_order="dmy")).tolist() == [1, 1]


def test_codes_that_pandas_saved_as_floats(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3, None], "y": [1.0, 2, 3, 4]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    model = ll.fit(tmp_path / "t.csv", "y", ll.Lookup(), columns={"x": "categorical"})
    assert model.predict(frame).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("known", "same", "other"),
    [
        (["1.0", "other"], 1, "1.5"),
        (["007", "010"], 7, "7"),
        (["1.10", "1.20"], np.float32(1.1), "1.1"),
        (["TRUE", "FALSE"], 1.0, 2),
        ([1, 0], "yes", "maybe"),
        ([float(np.float32(0.1)), 0.5], 0.1, 0.1001),
        ([2**60 + 1, 2**60], str(2**60 + 1), 2**60 + 2),
        ([date(2020, 1, 5), date(2021, 1, 1)], datetime(2020, 1, 5), "05/01/2020"),
        (["2020Q2", "2020Q3"], date(2020, 4, 1), date(2020, 4, 2)),
        (["9:30", "10:00"], time(9, 30), time(9, 31)),
        ([timedelta(1), timedelta(2)], "1 days", "3 days"),
    ],
)
def test_a_level_is_found_by_its_value(known, same, other):
    model = ll.fit({"x": known, "y": [1.0, 5.0]}, "y", ll.Lookup(), columns={"x": "categorical"})
    assert model.predict({"x": same}) == 1
    assert "unseen" in model.flags({"x": other})[0]


@pytest.mark.parametrize("copies", [1, 200])
def test_codes_that_are_one_number_get_a_note(copies, write, monkeypatch):
    monkeypatch.setattr(delimited, "_LARGE_BYTES", 500)
    path = write("x,y", *["1.1,1", "1.10,2", "1.2,3"] * copies)
    assert "merges '1.1' and '1.10'" in " ".join(ll.fit(path, "y", ll.Constant()).notes)
    model = ll.fit(path, "y", ll.Lookup(), columns={"x": "categorical"})
    assert model.predict(path)[:3].tolist() == [1, 2, 3]
    assert not ll.fit(write("x,y", *["1.10,1", "1.25,2"] * copies), "y", ll.Constant()).notes


def test_series_in_a_dict_are_matched_by_their_labels():
    x = pd.Series([1.0, 2, 3], list("abc"))
    model = ll.fit({"x": x, "y": 2 * x[::-1]}, "y", ll.Linear())
    assert model.predict({"x": 10}) == pytest.approx(20)
    for columns in ({"y": x.reset_index(drop=True)}, {"y": x[::-1], "z": [1, 2, 4]}):
        with pytest.raises(ll.InputError, match="'x' and 'y' have different indexes"):
            ll.fit({"x": x, **columns}, "y", ll.Linear())


def test_categoricals_keep_their_type_in_every_file(tmp_path, monkeypatch):
    size = pd.Categorical(["M", "S", "XL", None], ["S", "M", "L", "XL"], ordered=True)
    frame = pd.DataFrame({"size": size, "y": [2.0, 1, 4, 0]})
    frame["zone"], frame["month"] = pd.Categorical([3, 1, 1, 3]), pd.Period("2020-01")
    frame["grade"] = pd.Categorical([1, 1, 2, 2], ordered=True)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_feather(tmp_path / "t.feather")
    expected = ll.fit(frame, "y", ll.Linear(l2=0.1)).show("columns")
    for source in (
        tmp_path / "t.parquet",
        tmp_path / "*.parquet",
        tmp_path / "t.feather",
        pa.table(frame),
    ):
        assert ll.fit(source, "y", ll.Linear(l2=0.1)).show("columns") == expected
    monkeypatch.setattr(arrow, "has_pyarrow", lambda: False)
    assert "order_unread" in codes_of(ll.fit(tmp_path / "t.parquet", "y", ll.Constant()))


def test_a_column_that_cannot_be_read_stops_only_a_fit_that_uses_it():
    plain = {"x": [1.0, 2], "y": [1.0, 2]}
    spans = pa.array([(1, 2, 3)] * 2, pa.month_day_nano_interval())
    twice = pd.DataFrame([[1.0, 1.0, 0, 0], [2.0, 2.0, 0, 0]], columns=["x", "y", "odd", "odd"])
    far = np.array(["2020-01-01", "12020-01-01"], "M8[s]")
    for table in (pa.table(plain | {"odd": spans}), twice, plain | {"odd": far}):
        assert ll.fit(table, "y", ll.Linear(), ignore="odd").predict(table) == pytest.approx([1, 2])
        with pytest.raises(ll.InputError, match="'odd' "):
            ll.fit(table, "y", ll.Linear())


def test_times_of_day_are_ordered():
    times = [time(at // 6, at % 6 * 10) for at in range(60)]
    table = {"x": times, "y": [float(one > time(5)) for one in times]}
    model = ll.fit(table, "y", ll.Lookup(), columns={"x": ll.Bands([time(5)])}, loss="squared")
    assert "x <= 05:00:00" in model.show()
    model = ll.fit(table, "y", ll.Tree(max_depth=1), loss="squared")
    assert model.predict({"x": [time(4, 59), "5:11", "1:00 PM"]}).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("12:05 am", 300), ("12:05 PM", 43_500), ("13:05 PM", None), ("49:00:00", 176_400),
        ("-1:30", -5_400), ("-1 days +22:30:00", -5_400), ("1 day, 1:00:00.5", 90_000.5),
        ("02 01:00:00", 176_400), ("P1DT1H", 90_000), ("1:160", None), ("P1", None),
    ],
)  # fmt: skip
def test_times_as_text(text, seconds):
    assert seconds_in(text) == seconds


@pytest.mark.parametrize("cell", ["05JAN2020:09:30:00", "05jan20:09:30", "20200105T093000"])
def test_the_datetimes_of_other_programs(cell, write):
    model = ll.fit(
        write("x,y", f"{cell},1", "2021-01-01,2"), "y", ll.Lookup(), columns={"x": "date"}
    )
    assert model.predict({"x": datetime(2020, 1, 5, 9, 30)}) == 1


@pytest.mark.parametrize(
    ("cells", "marker"),
    [(["31/12/1899", "13/01/2020"], date(1899, 12, 31)), (["0:00", "9:30"], time())],
)
def test_a_marker_counts_however_it_is_written(cells, marker, write):
    path = ll.Input(write("x,y", f"{cells[0]},1", f"{cells[1]},2"), missing=[marker])
    assert ll.fit(path, "y", ll.Lookup()).predict({"x": [None, marker]}).tolist() == [1, 1]


def test_cells_with_spaces_between_them(write):
    for lines in (["x k y", "1.5 a 1", '2.5 "b c" 2'], ['"x" "y"', '"1" 1.5 1', '"2" 2.5 2']):
        model = ll.fit(write(*lines), "y", ll.Lookup(), features=["x"])
        assert model.predict({"x": 2.5}) == 2
        assert "spaces_as_separator" in codes_of(model)
    for separator in " ~":
        with pytest.raises(ll.InputError, match=r"no column 'y'.*separator="):
            ll.fit(write(f"x{separator}y", f"a{separator}b"), "y")
    model = ll.fit({"loan term": ["36 months", "60 months"], "y": [1.0, 2]}, "y", ll.Lookup())
    assert model.predict(write("loan term", "36 months", "60 months")).tolist() == [1, 2]


def workbook(*rows):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"default_date_format": "d/m/yy"}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row)
    return buffer


def test_a_strict_open_xml_workbook(tmp_path):
    usual = zipfile.ZipFile(workbook(["x", "y"], [date(2020, 1, 5), 1], [date(2021, 1, 1), 2]))
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as strict:
        for name in usual.namelist():
            text = usual.read(name).decode()
            for part in ("spreadsheetml", "officeDocument"):
                old = f"schemas.openxmlformats.org/{part}/2006"
                text = text.replace(old, f"purl.oclc.org/ooxml/{part}")
            strict.writestr(name, text)
    model = ll.fit(tmp_path / "t.xlsx", "y", ll.Lookup())
    assert model.predict({"x": ["2020-01-05", "2021-01-01"]}).tolist() == [1, 2]


NUMBERS = ["1,234", "1.234", "2,5", "2.5", "1.234,5", "1,234.5", "7", "-", ""]
DATES = ["01/02/2024", "13/02/2024", "02/13/2024", "2024-02-01", "45322", "-", ""]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("known", "asked"),
    [
        (["1.5", "9000.5"], NUMBERS),
        (["1,5", "9000,5"], NUMBERS),
        (["1", "9"], NUMBERS),
        (["0", "1"], ["yes", "0", "0.5", "false", ""]),
        (["13/01/2024", "20/03/2024"], DATES),
        (["2024-01-13", "2024-03-20"], DATES),
    ],
)
@pytest.mark.long
def test_no_answer_depends_on_another_row(known, asked, separator, write):
    """A row has one answer whatever comes with it, though a batch may be refused."""
    model = ll.fit(write("x;y", f"{known[0]};1", f"{known[1]};2"), "y", ll.Linear(), loss="squared")

    def answers(*cells):
        try:
            return model.predict(
                write(f"x{separator}k", *(f'"{one}"{separator}a' for one in cells))
            )
        except ll.InputError as error:
            assert "Say which" in str(error)
            return None

    for cell in asked[:2]:
        alone = answers(cell)
        for other in asked:
            together = answers(cell, other)
            assert together is None or (
                alone is not None and together[0] == pytest.approx(alone[0])
            )
    assert answers(*asked[2:]) is not None


def test_the_model_settles_what_reads_two_ways(write, tmp_path):
    same = ll.Formula("x")
    german = ll.fit(write("x;y", "1,5;1", "9000,5;2"), "y", same, loss="squared")
    assert german.predict({"x": ["1.234", "1,234"]}).tolist() == [1234, 1.234]
    with pytest.raises(ll.InputError, match=r"'1\.234'.*Say which"):
        german.predict({"x": ["1.234", "2.5"]})
    (tmp_path / "t.xlsx").write_bytes(workbook(["x"], [1.234], ["NA"]).getvalue())
    assert german.predict(tmp_path / "t.xlsx")[0] == german.predict({"x": [1.234, "-"]})[0] == 1.234
    small = ll.fit({"x": [0.5, 9.0], "y": [1.0, 2]}, "y", same, loss="squared")
    assert small.predict(write("x;k", "1,234;a", "0,5;a")).tolist() == [1.234, 0.5]
    rates = ll.fit(write("t;y", "1,000;2", "0,5;1"), "y", ll.Constant(), exposure="t")
    assert rates.predict(write("t;k", "1,500;a")) == pytest.approx([3])


def test_a_number_among_texts_is_still_a_number(tmp_path):
    model = ll.fit({"x": ["007", "A12", "B"], "y": [1.0, 2, 9]}, "y", ll.Lookup(), loss="squared")
    (tmp_path / "t.xlsx").write_bytes(workbook(["x"], [7], ["A12"]).getvalue())
    for table in ({"x": [7, "A12"]}, tmp_path / "t.xlsx"):
        assert model.predict(table).tolist() == [1, 2]


def test_times_are_not_taken_for_plain_numbers_in_silence():
    model = ll.fit({"x": [9.5, 14.0], "y": [1.0, 2]}, "y", ll.Linear())
    with pytest.raises(ll.InputError, match="'x' should hold numbers, but holds times of day"):
        model.predict({"x": time(9, 30)})
    table = {"t": [timedelta(1), timedelta(2)], "y": [1, 2]}
    assert "durations" in codes_of(ll.fit(table, "y", ll.Constant(), exposure="t"))


def test_a_first_row_of_placeholders_gets_an_answer(write):
    model = ll.fit({"a": [1.0, 2], "b": [1.0, 3], "y": [1.0, 2]}, "y", ll.Lookup())
    assert len(model.predict(write("a,b", "-,-", *["1,1"] * 4))) == 5
    assert len(model.predict(write("a,b", "1,1", "  ", "1,1"))) == 2


def test_yes_and_no_are_boolean_in_a_categorical_too():
    frame = pd.DataFrame({"x": pd.Categorical(["no", "yes"]), "y": [1.0, 2]})
    for columns, kind in (({}, "boolean"), ({"x": "categorical"}, "category")):
        assert ll.fit(frame, "y", ll.Constant(), columns=columns).describe()["columns"]["x"] == kind
