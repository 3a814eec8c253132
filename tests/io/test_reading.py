"""Files as people save them give the clean file's values, or a message that names the cause."""

import csv
import gzip
import io
from datetime import UTC, date, datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import leastloss as ll
from leastloss._io import delimited
from leastloss._io.sources import open_table
from leastloss._schema import inference
from leastloss._schema.inference import infer

HEADER = ["city", "price", "day", "member", "y"]
ROWS = [
    ["Zürich", "1234.5", "2024-01-31", "yes", "a"],
    ["Köln", "-0.25", "2024-02-01", "no", "b"],
    ["Zürich", "", "2023-12-25", "yes", "a"],
    ["None", "17", "", "no", "b"],
]


def text_of(rows, separator=",", end="\n", **options):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, lineterminator=end, **options).writerows(rows)
    return buffer.getvalue()


CLEAN = text_of([HEADER, *ROWS])


@pytest.fixture
def read(tmp_path):
    """Each column's kind and values, and the notes under the key "notes"."""

    def read(content, name="table.csv", **options):
        if isinstance(content, str | bytes):
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
            content = tmp_path / name
        table = open_table(ll.Input(content, **options))
        columns = {}
        for column, values in (infer(table, name) for name in table.frame.columns):
            columns[column.name] = (
                column.kind,
                [None if np.isnan(value) else column.spell(value) for value in values],
            )
        read.notes = " ".join(table.notes)
        return columns

    return read


def with_column(place, cells, separator=","):
    return text_of(
        [
            HEADER,
            *(
                [*row[:place], cell, *row[place + 1 :]]
                for row, cell in zip(ROWS, cells, strict=True)
            ),
        ],
        separator,
    )


def test_the_clean_file(read):
    columns = read(CLEAN)
    assert [kind for kind, _ in columns.values()] == [
        "category",
        "number",
        "date",
        "boolean",
        "category",
    ]
    assert [values for _, values in columns.values()] == [
        [cell or None for cell in cells] for cells in zip(*ROWS, strict=True)
    ]
    assert read.notes == ""


ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"
VARIANTS = {
    **{f"encoding {name}": CLEAN.encode(name) for name in ENCODINGS},
    **{f"separator {one!r}": text_of([HEADER, *ROWS], one) for one in ";\t|"},
    **{f"line end {end!r}": text_of([HEADER, *ROWS], end=end) for end in ("\r\n", "\r")},
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "all quoted": text_of([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "no last line end": CLEAN.rstrip(),
    "Excel's hint": "sep=;\n" + text_of([HEADER, *ROWS], ";"),
    "titles": "Report, 2024\nExported by the shop\n\n" + CLEAN,
    "padded titles": "Report,,,,\n,,,,\n" + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "comment": "# a, comment\n" + CLEAN,
    "empty rows": text_of([HEADER, ROWS[0], [], [""] * 5, *ROWS[1:], [""] * 5]),
    "empty columns": text_of([["", *row[:2], "", *row[2:], ""] for row in (HEADER, *ROWS)]),
    "trailing separators": text_of([HEADER, *([*row, ""] for row in ROWS)]),
    "totals": CLEAN + "Total,1251.25,,,\n",
    "footnote": CLEAN + "\nSource: the shop\n",
    "repeated header": text_of([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "padded cells": text_of([[f" {cell} " for cell in row] for row in (HEADER, *ROWS)]),
    "decimal commas": with_column(1, ["1.234,5", "-0,25", "", "17"], ";"),
    "thousands": with_column(1, ["1,234.5", "-.25", "NA", "+17"]),
    "spaced thousands": with_column(1, ["1\u202f234,5", "\u22120,25", "-", "17"], ";"),
    "currency": with_column(1, ["$1,234.50", "($0.25)", "", "$17.00"]),
    "currency after": with_column(1, ["1.234,50 €", "-0,25 €", "", "17 €"], ";"),
    "percentages": with_column(1, ["123450%", "-25 %", "", "1700%"]),
    "day first": with_column(2, ["31.01.2024", "1.2.2024", "25.12.2023", ""]),
    "month first": with_column(2, ["1/31/24", "2/1/24", "12/25/23", "N/A"]),
    "month names": with_column(2, ["31-Jan-24", "February 1, 2024", "25th Dec 2023", ""]),
    "times": with_column(
        2, ["2024-01-31T01:00+01:00", "2024/2/1 12:00 AM", "2023-12-25 00:00:00", ""]
    ),
    "yes and no": with_column(3, ["yes", "no", "Y", "no"]).replace(",Y,", ",yes ,"),
    "case": with_column(0, ["Zürich", "Köln", "Zürich\u00a0", "None"]),
}


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.long
def test_a_variant_reads_like_the_clean_file(read, name):
    assert read(VARIANTS[name]) == read(CLEAN)


@pytest.mark.parametrize(
    "name", ["titles", "empty rows", "totals", "footnote", "repeated header", "case", "percentages"]
)
def test_nothing_is_dropped_or_merged_in_silence(read, name):
    read(VARIANTS[name])
    assert read.notes


def test_a_row_of_units_is_skipped_with_a_note(read):
    rows = "".join(f"a,{at},{at}.5\n" for at in range(5))
    assert read("k,mass,length\n,kg,cm\n" + rows) == read("k,mass,length\n" + rows)
    read("k,mass,length\n,-,-\n" + rows)
    assert "units under the header, on line 2" in read.notes


def test_an_accent_written_apart_is_the_same_letter():
    model = ll.fit({"city": ["Zürich", "Bern", "Bern"], "y": ["a", "b", "b"]}, "y")
    exec(ll.export(model, "python"), module := {})
    apart = "Zu\u0308rich"
    assert model.predict({"city": [apart]})[0] == module["predict"]({"city": apart}) == "a"
    assert ll.fit({"x": [1, 2], "y": [apart, "Zürich"]}, "y").classes.size == 1


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("word", ["plain", "café", "€ off", "£", "O’Neil", "°C", "Škoda"])
@pytest.mark.parametrize("rows", [1, 3_000])
@pytest.mark.long
def test_one_accent_in_the_last_row_decides_the_encoding(read, rows, word, encoding):
    filler = "x" * 100  # The longer file is more than a detector reads by default.
    columns = read(("BMI,a\n" + f"1,{filler}\n" * rows + f"2,{word}\n").encode(encoding))
    assert columns["a"][1] == [filler] * rows + [word]
    is_utf8 = encoding.startswith("utf-8") or (encoding == "cp1252" and word == "plain")
    assert ("encoding=" in read.notes) != is_utf8


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("utf-16")[:-1], {}),
        (b"a,b\n\x81\x8d,1\n", {}),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}),
    ],
    ids=["half a character", "in no usual encoding", "wrongly named"],
)
def test_bytes_that_cannot_be_decoded_are_refused(read, content, options):
    with pytest.raises(ll.InputError, match=r"table.csv is damaged or is not in .*encoding="):
        read(content, **options)


def test_a_stray_nul_is_named(read):
    with pytest.raises(ll.InputError, match=r"Line 3 .* NUL"):
        read(CLEAN.replace("Köln", "K\0ln"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 .* 3 cells"),
        ('a,b\n1,"x\n2,y\n', "Line 2 .* never closed"),
        (CLEAN[:-8], "Line 5 .* truncated"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "truncated gzip"),
        (b"PAR1\0\0\0", "Parquet"),
        (b"PK\x03\x04 nonsense", "truncated zip file"),
        (bytes(range(256)), r"Input\(encoding="),
        ("a\n1\n2\noops\n4\n", r"'oops' \(line 4\).*missing="),
        ("a\n1\ninf\n", r"infinite.*line 3"),
        ("a\n01/02/2024\n03/04/2024\n", "'a' fit both.*date_order="),
        ("a\n13/02/2024\n02/14/2024\n15/02/2024\n", r"'02/14/2024' \(line 3\)"),
        ("a;b\n1.234;x\n2.500;y\n", "decimal=','"),
        ("a\n$5\n€6\n", "mixes the currencies"),
        ("a\n5%\n0.06\n", "mixes percentages"),
        ("a,b\n1," + "x" * 100_001 + "\n", "limit of 100,000"),
        (",".join(f"c{at}" for at in range(20_001)) + "\n", "limit is 20,000"),
    ],
    ids=lambda value: ascii(value[:25]),
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(ll.InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a\n01/02/2024\n", {"date_order": "mdy"}, ("date", ["2024-01-02"])),
        ("a;b\n1.234;x\n", {"decimal": ","}, ("number", ["1234"])),
        ("a;b\n1.234;2,5\n", {}, ("number", ["1234"])),
        ("a\n1\n-99\n", {"missing": ["-99"]}, ("number", ["1", None])),
        ("a\nNA\nZA\n", {"missing": []}, ("category", ["NA", "ZA"])),
        ("a\nred\nRed\nred \nred\n", {}, ("category", ["red"] * 4)),
        ("a\nred\nRed\n", {"keep_spelling": True}, ("category", ["red", "Red"])),
        ("a\nЁж\n".encode("koi8-r"), {"encoding": "koi8-r"}, ("category", ["Ёж"])),
        ("x,y\na,b\n1,2\n", {"header_row": 2}, ("number", ["1"])),
        ("a\n01234\n20000\n", {}, ("category", ["01234", "20000"])),
        (
            "a\n12345678901234567890\n12345678901234567891\n",
            {},
            ("category", ["12345678901234567890", "12345678901234567891"]),
        ),
        ("a\nF\nF\n", {}, ("category", ["F", "F"])),
        ("a\nTRUE\nno\nY\nno\nTRUE\n", {}, ("boolean", ["TRUE", "no", "TRUE", "no", "TRUE"])),
        ("a\n0\n1\n2\n3+\n", {}, ("category", ["0", "1", "2", "3+"])),
        ('a,b\n5" pipe,1\n6" pipe,2\n', {}, ("category", ['5" pipe', '6" pipe'])),
        ('a,b\n"x\ny, ""z""",1\n', {}, ("category", ['x\ny, "z"'])),
        ("a,a,\n1,2,3\n", {}, ("number", ["1"])),
    ],
    ids=lambda value: ascii(value)[:25],
)
def test_cells(read, content, options, expected):
    assert read(content, **options)["a"] == expected


def test_a_late_decimal_or_stray_quote_in_a_large_file(read):
    columns = read("a,b\n" + "1234,x\n" * 50_000 + '2.6,5" pipe\n')
    assert (columns["a"][1][-1], columns["b"][1][-1]) == ("2.6", '5" pipe')


@pytest.mark.parametrize("name", VARIANTS)
def test_the_fast_reader_agrees_with_the_general_one(read, name, monkeypatch):
    monkeypatch.setattr(delimited, "_LARGE_BYTES", 100)
    assert read(VARIANTS[name]) == read(CLEAN)


@pytest.mark.parametrize("seed", range(150))
def test_damaged_files_read_alike_on_both_paths_or_are_refused(read, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    content = bytearray(text_of([HEADER, *ROWS * 6]).encode())
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(len(content))
        content[at : at + rng.integers(3)] = rng.choice(
            [b",", b'"', b"\n", b"", b";", b" ", b"\xff", b"\r", b"9", b'""']
        )

    def outcome():
        try:
            return read(bytes(content)), read.notes
        except ll.InputError as error:
            return str(error)

    general = outcome()
    monkeypatch.setattr(delimited, "_LARGE_BYTES", 200)
    assert outcome() == general


@pytest.mark.parametrize("seed", range(60))
def test_long_columns_are_typed_as_short_ones_are(read, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    usual = [["5", "-12", "0", "300"], ["yes", "No ", "YES"], ["Ayr", "ayr", "NA", "Bath"]][
        seed % 3
    ]
    odd = rng.choice(
        ["", "007", "1" * 17, "#REF!", "?", "-", "inf", "x", " 4", "+3", "1.5"], seed % 4
    )
    content = text_of([["a", "b"], *([cell, 1] for cell in [*rng.choice(usual, 60), *odd])])

    def outcome():
        try:
            return read(content), read.notes
        except ll.InputError as error:
            return str(error)

    short = outcome()
    monkeypatch.setattr(inference, "_LONG_COLUMN", 40)
    assert outcome() == short


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_survive_any_dialect(read, seed):
    rng = np.random.default_rng(seed)
    words = ["café", "a,b", "x;y", 'say "hi"', "naïve – ok", "£5 note", "tab\there", "two\nlines"]
    numbers, texts = (rng.normal(size=30) * 1e4).round(2).tolist(), rng.choice(words, 30).tolist()
    separator = rng.choice(list(",;\t|"))
    spelled = [f"{number:,.2f}" if seed % 2 else f"{number:.2f}" for number in numbers]
    if separator == ";":
        spelled = [cell.translate(str.maketrans(",.", ".,")) for cell in spelled]
    content = text_of(
        [["n", "t", "k"], *zip(spelled, texts, range(30), strict=True)],
        separator,
        rng.choice(["\n", "\r\n"]),
    )
    columns = read(content.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    assert (list(map(float, columns["n"][1])), columns["t"][1]) == (numbers, texts)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_workbooks(read):
    typed = [
        [city, float(price) if price else "#DIV/0!", day and date.fromisoformat(day), *rest]
        for city, price, day, *rest in ROWS
    ]
    content = workbook(
        Cover=[["Read me"]],
        Sales=[["Title"], [], HEADER, *typed],
        Other=[["a"], [0.123456789012345]],
    )
    assert read(content, "book.xlsx") == read(CLEAN)
    read(content, "book.xlsx")
    assert "'Sales'" in read.notes
    assert "'#DIV/0!' (cell B6)" in read.notes
    assert read(content, "book.xlsx", sheet="Other") == {"a": ("number", ["0.123456789012345"])}
    with pytest.raises(ll.InputError, match="Did you mean 'Sales'"):
        read(content, "book.xlsx", sheet="sale")


def test_frames_read_like_the_file(read, tmp_path):
    frame = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
    frame.write_parquet(tmp_path / "table.parquet")
    plain = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, na_values=[""])
    for source in (
        frame,
        frame.to_arrow(),
        frame.to_pandas(),
        plain,
        plain.convert_dtypes(),
        plain.astype(object),
        tmp_path / "table.parquet",
    ):
        assert read(source) == read(CLEAN)
    zoned = pd.DataFrame(
        {
            "t": pd.to_datetime([datetime(2024, 1, 1, tzinfo=UTC)]).tz_convert("Asia/Tokyo"),
            "o": pd.Categorical(["M"], ["S", "M"], ordered=True),
        }
    )
    assert read(zoned) == {"t": ("date", ["2024-01-01"]), "o": ("ordinal", ["M"])}


def test_prediction_reads_by_the_models_schema(tmp_path):
    (tmp_path / "train.csv").write_text(
        "zip;day;cost;y\n01234;13/01/2024;1,5;a\n20000;20/03/2024;2000,5;b\n"
    )
    (tmp_path / "new.csv").write_text("extra;COST;day;zip\n=1;1,234;02/03/2024;20000\n")
    for column, expected in {"zip": "b", "day": "b", "cost": "a"}.items():
        assert ll.fit(tmp_path / "train.csv", "y", features=[column]).predict(
            tmp_path / "new.csv"
        ).tolist() == [expected]
    by_day = ll.fit(tmp_path / "train.csv", "y", features=["day"])
    assert by_day.predict({"day": [45304, 20240320]}).tolist() == ["a", "b"]
    with pytest.raises(ll.InputError, match="needs the column 'day'"):
        by_day.predict({"zip": ["1"]})


def test_identifiers_and_rows_with_no_target(tmp_path):
    table = pl.DataFrame(
        {
            "customer_id": range(60),
            "name": [f"n{at}" for at in range(60)],
            "age": range(60),
            "y": [None, *[0, 1] * 29, 1],
        }
    )
    model = ll.fit(table, "y", ll.Constant())
    assert list(model.describe()["columns"]) == ["age", "y"]
    assert "Left out 1 row" in model.notes[0]
    assert "'customer_id', 'name'" in model.notes[1]
    assert "name" in ll.fit(table, "y", ll.Constant(), features=["name"]).describe()["columns"]
    assert "name" in ll.fit(table.head(12), "y", ll.Constant()).describe()["columns"]
    (tmp_path / "r.csv").write_text('"","x","y"\n"1",5,"a"\n"2",7,"b"\n')
    assert list(ll.fit(tmp_path / "r.csv", "y").describe()["columns"]) == ["x", "y"]


@pytest.mark.parametrize("copies", [2, 600])
def test_a_long_column_of_few_spellings_is_read_like_a_short_one(copies, tmp_path):
    rows = ["1.234,5 €;1. low;1", "(2) €;2. high;2", ";1. low;3"] * copies
    (path := tmp_path / "t.csv").write_text("\n".join(["cost;band;y", *rows]), "utf-8")
    model = ll.fit(
        path, "y", ll.Formula("COALESCE(cost, 7) + CASE WHEN band = '2. high' THEN 10 ELSE 0 END")
    )
    assert model.predict(path).tolist() == [1234.5, 8, 7] * copies


def test_numbers_with_a_unit_are_not_taken_for_categories_in_silence():
    table = {"size": [f"{at % 15}.5 mm" for at in range(45)], "y": range(45)}
    assert any("followed by 'mm'" in note for note in ll.fit(table, "y", ll.Constant()).notes)
