"""One table gives one model in every form, and nothing is lost or changed without a word."""

import bz2
import gzip
import io
import lzma
import os
import subprocess
import sys
import zipfile
from datetime import date, datetime, timedelta, timezone

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlwt

import leastloss as ll


def every_type(seed):
    rng, rows = np.random.default_rng(seed), 60
    start = datetime(2020, 1, 1)
    columns = {
        "decimal": rng.normal(size=rows).round(3),
        "whole": rng.integers(-5, 900, rows),
        "flag": rng.random(rows) < 0.5,
        "answer": rng.choice(["yes", "no"], rows),
        "^word.*$": rng.choice(["red", "Grün", "a, b", "東京"], rows),
        "code": rng.choice(["007", "010", "120"], rows),
        "day": [start.date() + timedelta(int(one)) for one in rng.integers(900, size=rows)],
        "moment": [start + timedelta(minutes=int(one)) for one in rng.integers(9**6, size=rows)],
    }
    series = [
        pl.Series(one).set(pl.Series(rng.random(rows) < 0.1), None).rename(name)
        for name, one in columns.items()
    ]
    return pl.DataFrame([*series, pl.Series("y", rng.normal(size=rows).round(3))])


def forms_of(frame, folder):
    """By name, the same table in each form."""
    text, as_pandas = frame.write_csv().encode(), frame.to_pandas()
    packers = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
    for suffix, pack in packers.items():
        (folder / f"t.csv{suffix}").write_bytes(pack(text))
    with zipfile.ZipFile(folder / "t.zip", "w") as archive:
        archive.writestr("__MACOSX/._t.csv", "junk")
        archive.writestr("data/t.csv", text)
    frame.write_parquet(folder / "t.parquet")
    frame.write_ipc(folder / "t.feather")
    as_pandas.to_csv(folder / "pandas.csv", index=False)
    as_pandas.to_excel(folder / "t.xlsx", index=False)
    as_pandas.to_excel(folder / "t.ods", index=False)
    sheet = (book := xlwt.Workbook()).add_sheet("one")
    for row, values in enumerate([frame.columns, *frame.rows()]):
        for place, value in enumerate(values):
            style = "yyyy-mm-dd hh:mm" if isinstance(value, date) else "General"
            sheet.write(row, place, value, xlwt.easyxf(num_format_str=style))
    book.save(folder / "t.xls")
    files = {path.name: path for path in folder.iterdir()}
    (folder / "parts").mkdir()
    for at, part in enumerate(frame.iter_slices(25)):
        part.write_parquet(folder / "parts" / f"{at}.parquet")
    return files | {
        "parts": folder / "parts",
        "polars": frame,
        "pandas": as_pandas,
        "nullable": as_pandas.convert_dtypes(),
        "arrow": pa.Table.from_pandas(as_pandas.set_axis(np.arange(len(frame)) ** 2)),
        "dict": frame.to_dict(as_series=False),
    }


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
def test_one_table_gives_one_model(seed, tmp_path):
    frame = every_type(seed)
    forms = forms_of(frame, tmp_path)
    reference = ll.fit(frame, "y", ll.Linear(l2=0.01))
    expected = pytest.approx(reference.predict(frame), abs=1e-9)
    for at, (name, form) in enumerate(forms.items()):
        model = ll.fit(form, "y", ll.Linear(l2=0.01))
        assert model.describe()["columns"] == reference.describe()["columns"], name
        assert reference.predict(form) == expected, name
        assert model.predict(list(forms.values())[at - 3]) == expected, name


@pytest.fixture
def write(tmp_path):
    def write(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def notes_on(table, target="y", **options):
    return " ".join(ll.fit(table, target, ll.Tree(), **options).notes)


@pytest.mark.parametrize(
    "text",
    [
        "film,x,y\nAlien,1,2\nHeat,9,3\nTotal Recall,65,\n",
        "x,y\n1,2\n,\n9,3\n",
        "x,y\n1,2\n9,3\n,\n",
        "x,y\n1,2\n9,3\nTotal,5\n",
        "x,y\n1,2\n9,3\nSource: the office",
    ],
)
def test_prediction_answers_every_row(text, write, tmp_path):
    model, path = ll.fit({"x": [1, 2, 8, 9], "y": list("aabb")}, "y"), write(text)
    ll.write_predictions(model, path, tmp_path / "out")
    assert len(pl.read_csv(tmp_path / "out")) == len(model.explain(path)) == 3
    assert len(model.predict(path)) == len(model.flags(tmp_path / "t*.csv")) == 3


@pytest.mark.parametrize("form", ["frame", "floats", "text", "parquet", "xlsx", "parts"])
def test_a_missing_code_counts_in_any_storage(form, write, tmp_path):
    frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": [10, 20, 30, 40, -200]})
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_excel(tmp_path / "t.xlsx")
    sources = {"frame": frame, "floats": frame.cast(pl.Float32), "parts": tmp_path / "*.parquet"}
    sources["text"] = write(frame.cast(pl.Float64).write_csv())
    table = ll.Input(sources.get(form, tmp_path / f"t.{form}"), missing=["-200"])
    assert ll.fit(table, "y", ll.Constant()).predict({"x": 1}) == 25


def test_merged_cells_have_their_value(tmp_path):
    index = pd.MultiIndex.from_product([["n", "s", "w"], range(20)], names=["area", "shop"])
    pd.DataFrame({"y": np.repeat([1.0, 5, 9], 20)}, index).to_excel(tmp_path / "t.xlsx")
    model = ll.fit(tmp_path / "t.xlsx", "y", features=["area"])
    assert model.predict(tmp_path / "t.xlsx").tolist() == np.repeat([1, 5, 9], 20).tolist()
    assert "3 merged ranges" in " ".join(model.notes)


def test_formulas_with_no_stored_value_are_named(tmp_path):
    book = openpyxl.Workbook()
    for row in [["x", "twice", "y"], *([at, f"=2*A{at}", at % 2] for at in range(2, 9))]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(
        ll.InputError, match="'twice' has formulas with no stored value, as in cell B2"
    ):
        ll.fit(tmp_path / "t.xlsx", "y")
    assert ll.fit(tmp_path / "t.xlsx", "y", ignore="twice").rows == 7


def test_a_file_with_no_header(write, run):
    path = write("5.2,3.4,red\n4.1,3.0,red\n6.3,2.2,blue\n")
    assert "--no-header" in run("fit", path, "--target", "red", code=2).stderr
    assert "fitted to 3 rows" in run("fit", path, "--no-header", "--target", "column_3").stdout
    assert ll.fit(ll.Input(path, header_row=1), "red").rows == 2
    with pytest.raises(ll.InputError, match=r"no column 'y'.*header_row=0"):
        ll.fit(write("5.2,3.4,1\n4.1,3.0,0\n6.3,2.2,1\n"), "y")
    assert notes_on(write("0,1,2\n4.1,3.0,0\n6.3,2.2,1\n"), "2") == ""


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("x,y\nNA,1\nZA,2\nBW,3\n,4\n", "missing in 'x': 'NA' (line 2)"),
        ("x,y\nN/A,1\nlow,2\nhigh,3\n", "missing in 'x': 'N/A' (line 2)"),
        ("x,y\n-,1\n2,2\n3,3\n", "placeholders in 'x' as missing: '-' (line 2)"),
        ("x,y\n31/12/55,1\n15/06/62,2\n14/07/85,3\n", "'15/06/62' is in 2062"),
        ("x,y\nŁódź,1\nKraków,2\n".encode("cp1250"), "Windows-1252, which gives '£ódŸ'"),
    ],
)
def test_a_change_gets_a_note_with_an_example(content, note, write):
    assert note in notes_on(write(content))


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["2020-01", "2020-02", "2021-12"], "date"),
        (["Jan-2020", "Feb 2020", "December 2021"], "date"),
        (["01/2020", "2/2020", "12/2021"], "date"),
        (["2009-10", "2010-11", "2011-12"], "category"),
    ],
)
def test_months_are_dates_and_seasons_are_not(cells, kind):
    model = ll.fit({"x": cells, "y": [1.0, 2, 3]}, "y")
    assert model.describe()["columns"]["x"] == kind
    assert kind != "date" or model.predict({"x": date(2020, 2, 1)}) == 2


@pytest.mark.parametrize(
    ("known", "asked", "answer"),
    [
        (["5%", "20%"], "10.5", None),
        (["5", "20"], "10.5%", None),
        (["$5", "$20"], "€10", None),
        (["5%", "20%"], "0.19", "b"),
        (["0.05", "0.2"], "19%", "b"),
        (["$5", "$20"], "19", "b"),
    ],
)
def test_a_change_of_unit_is_named(known, asked, answer, write):
    model = ll.fit(write(f"x,y\n{known[0]},a\n{known[1]},b\n"), "y")
    if answer:
        assert model.predict({"x": asked}) == answer
    else:
        with pytest.raises(ll.InputError, match=f"'x' ran from 5.* to 20.*'{asked}'"):
            model.predict({"x": asked})


def test_unseen_values_are_named():
    model = ll.fit({"x": ["m", "f"], "y": [1.0, 2.0]}, "y")
    notes = ll.evaluate(model, {"x": [1, 2], "y": [1.0, 2.0]}).notes
    assert notes == ["'x' has values that training never saw: 1, 2. It had 'f', 'm'."]


def test_a_table_with_a_log_is_refused(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    pl.DataFrame({"x": [1, 2], "y": [1, 2]}).write_parquet(tmp_path / "0.parquet")
    for source in (tmp_path, tmp_path / "*.parquet"):
        with pytest.raises(ll.InputError, match="Delta, whose files also hold deleted rows"):
            ll.fit(source, "y")


@pytest.mark.long
def test_a_name_like_a_pattern(write, tmp_path):
    path = write("^x.*$,^n$,^y$\n" + "red,1.25,1\nblue,2.5,5\n" * 15_000)
    for source in (path, tmp_path / "*.csv"):
        model = ll.fit(source, "^y$", ll.Linear(), loss="squared")
        assert list(model.describe()["columns"]) == ["^x.*$", "^n$", "^y$"]
    ll.write_predictions(model, write("^x.*$,^n$\nblue,2.5\n", "u.tsv"), tmp_path / "out.xlsx")
    assert pd.read_excel(tmp_path / "out.xlsx")["prediction"][0] == pytest.approx(5)


@pytest.mark.parametrize("kind", ["sav", "dta", "xport", "por"])
def test_statistical_files(kind, tmp_path):
    frame = pd.DataFrame(
        {"SEX": [1.0, 2, 1, 2, 2], "AGE": [30.0, 40, 50, 60, 99], "Y": [1.0, 5, 1, 5, 5]}
    )
    labels = {"variable_value_labels": {"SEX": {1: "man", 2: "woman"}, "AGE": {99: "refused"}}}
    options = {"sav": labels | {"missing_ranges": {"AGE": [99]}}, "dta": labels}.get(kind, {})
    path = tmp_path / f"t.{kind.replace('xport', 'xpt')}"
    getattr(pyreadstat, f"write_{kind}")(frame, str(path), **options)
    model = ll.fit(path, "Y")
    assert model.predict({"SEX": "woman" if options else 2}) == 5
    assert model.describe()["columns"]["AGE"] == "number"
    assert model._record.schema.features[1].missing == (kind == "sav")
    assert ("99 is 'refused'" in " ".join(model.notes)) == (kind == "dta")


def test_zones_bytes_and_durations(tmp_path):
    zone = timezone(timedelta(hours=5, minutes=30))
    frame = pd.DataFrame(
        {
            "at": [datetime(2020, 1, day, tzinfo=zone) for day in (1, 2)],
            "raw": [b"one", b"two"],
            "odd": [b"\xff", b"\xfe"],
            "wait": pd.to_timedelta([90, 30], "s"),
            "y": [1.0, 2.0],
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet", tmp_path):
        model = ll.fit(source, "y", ll.Linear(l2=1.0))
        for seen in ("2019-12-31 18:30:00 to", "one, two", "fe, ff", "30 to 90"):
            assert seen in model.show("columns")
    for name in ("out.csv", "out.xlsx"):
        ll.write_predictions(model, tmp_path / "t.parquet", tmp_path / name)
        assert model.predict(tmp_path / name) == pytest.approx(model.predict(frame))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"%PDF-1.7\n", "a PDF document, a format that"),
        (gzip.compress(b"X\n\0\0\0\3", mtime=0), "an R object"),
        (b'[{"x": 1}]', "JSON"),
        (bytes(range(256)) + bytes(99), "unknown format"),
        (b"\0" * 12 + b"\xc2\xea\x81\x60" + bytes(300), "damaged SAS file"),
        (lzma.compress(b"x,y\n1,2\n")[:-9], "truncated xz"),
    ],
)
def test_a_format_is_named(content, message, write):
    with pytest.raises(ll.InputError, match=message):
        ll.fit(write(content, "table"), "y")


def test_a_zip_of_several_files_names_them(write):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(name, "x,y\n1,2\n")
    with pytest.raises(ll.InputError, match=r"2 files: 'a\.csv', 'b\.csv'"):
        ll.fit(write(buffer.getvalue(), "t.zip"), "y")


def test_the_habits_of_pandas_and_scikit_learn():
    frame = pd.DataFrame({"x": [1, 2, 3], "kind": pd.Categorical(list("aab")), "y": [1.0, 1, 4]})
    model = ll.fit({"kind": frame["kind"].array, "y": [1, 1, np.float32(4)]}, "y", loss="squared")
    assert model.predict(frame.iloc[2]) == 4
    for x, y in (
        (frame[["x"]], frame["y"]),
        (frame[["x"]], [1, 1, 4]),
        (np.ones((3, 1)), np.ones(3)),
    ):
        with pytest.raises(ll.InputError, match=r"fit\(X, y\), use leastloss\.sklearn"):
            ll.fit(x, y)


@pytest.mark.skipif(sys.platform != "linux", reason="it limits a file's size as Linux does")
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("command", ["predict m.json t.csv", "show m.json --json"])
@pytest.mark.long
def test_a_failed_write_is_an_error(command, unbuffered, tmp_path):
    import resource

    table = pl.DataFrame({"x": np.arange(9000.0), "y": np.arange(9000.0)})
    table.write_csv(tmp_path / "t.csv")
    ll.fit(table.head(50), "y").save(tmp_path / "m.json")
    with open(tmp_path / "out", "wb") as out:
        done = subprocess.run(
            [sys.executable, "-B", "-m", "leastloss", *command.split()],
            stdout=out,
            stderr=subprocess.PIPE,
            cwd=tmp_path,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
        )
    assert done.returncode and b"Error: Cannot write to standard output" in done.stderr
