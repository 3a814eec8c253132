"""Stata, SPSS and SAS files keep their meaning: dates, times, value labels and encodings."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import leastloss as ll
from leastloss._io.sources import open_table
from leastloss._schema.inference import infer

SAS_DAY = (date(2020, 4, 1) - date(1960, 1, 1)).days
SPSS_DAY = (date(2020, 4, 1) - date(1582, 10, 14)).days * 86_400
MORNING = 9 * 3600 + 30 * 60
SCALE = {1: "never", 2: "sometimes", 3: "often", 4: "always"}
NAMES = list(SCALE.values())


@pytest.fixture
def write(tmp_path):
    def write(kind, columns, labels=None, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{kind}"
        options |= {"variable_value_labels": labels} if labels else {}
        getattr(pyreadstat, f"write_{kind}")(pd.DataFrame(columns), str(path), **options)
        return path

    return write


def spelled(path, name="x"):
    column, values = infer(open_table(path), name)
    return [None if np.isnan(one) else column.spell(one) for one in values]


@pytest.mark.parametrize(
    ("kind", "formats", "stored", "meaning"),
    [
        ("dta", "%td %d %tdCCYY-NN-DD %-tdDD/NN/YY", SAS_DAY, "2020-04-01"),
        ("dta", "%td", -1, "1959-12-31"),
        ("dta", "%tc %tcDD.NN_HH:MM", SAS_DAY * 864e5 + MORNING * 1e3, "2020-04-01 09:30:00"),
        ("dta", "%tC", SAS_DAY * 864e5 + 27e3, "2020-04-01"),  # After 27 leap seconds.
        ("dta", "%tC", 365 * 864e5, "1960-12-31"),
        ("dta", "%tcHH:MM:SS %tcHH:MM %tcHh:MM_am", MORNING * 1e3, "09:30:00"),
        ("dta", "%tw", 60 * 52 + 13, "2020-04-01"),
        ("dta", "%tm %tmMon_CCYY", 60 * 12 + 3, "2020-04-01"),
        ("dta", "%tq", -3, "1959-04-01"),
        ("dta", "%th", 121, "2020-07-01"),
        ("dta", "%ty", 2020, "2020-01-01"),
        ("dta", "%9.0g %tg %tbsimple", 5, "5"),
        ("sav", "DATE11 ADATE10 EDATE8 SDATE10 JDATE7 MOYR8 QYR8 WKYR10", SPSS_DAY, "2020-04-01"),
        ("sav", "DATETIME23.2 YMDHMS22.2", SPSS_DAY + 0.01, "2020-04-01 00:00:00.010000"),
        ("sav", "TIME8 DTIME12 MTIME5", MORNING, "09:30:00"),
        ("sav", "TIME8 DTIME12", 49 * 3600, "176400"),
        ("sav", "TIME8", -60, "-60"),
        ("sav", "WKDAY3 MONTH3 F8.2", 5, "5"),
        ("xport", "DATE9. YYMMDD10. DDMMYYS10. MONYY7.", SAS_DAY, "2020-04-01"),
        ("xport", "YYQ6. E8601DA. WORDDATE.", SAS_DAY, "2020-04-01"),
        ("xport", "DTDATE9. DATETIME20. E8601DT19.", SAS_DAY * 86_400, "2020-04-01"),
        ("xport", "E8601DN. DTMONYY7.", SAS_DAY * 86_400, "2020-04-01"),
        ("xport", "TIME8. HHMM5. TOD8. E8601TM8. TIMEAMPM.", MORNING, "09:30:00"),
        ("xport", "TIME8. MMSS. HOUR.", 25 * 3600, "90000"),
        ("xport", "BEST12. DOLLAR8.2", 5, "5"),
    ],
)  # fmt: skip
def test_each_format_has_its_epoch_and_unit(kind, formats, stored, meaning, write):
    styles = {f"x{at}": style for at, style in enumerate(formats.split())}
    path = write(kind, dict.fromkeys(styles, (stored, np.nan)), variable_format=styles)
    assert [spelled(path, name) for name in styles] == [[meaning, None]] * len(styles)


def test_durations_of_over_a_day_stay_apart(write):
    columns = {"x": np.array([1.0, 25, 49]) * 3600, "y": [1.0, 25, 49]}
    path = write("sav", columns, variable_format={"x": "DTIME12"})
    model = ll.fit(path, "y", ll.Linear())
    assert model.predict({"x": ["1 days 06:00:00", "02:00"]}) == pytest.approx([30, 2])


@pytest.mark.parametrize(("kind", "style"), [("sav", "DATE11"), ("dta", "%td"), ("dta", "%tm")])
def test_a_date_out_of_range_stops_only_a_fit_that_uses_it(kind, style, write):
    columns = {"x": [1.0, 2], "end": [1e3, 9e11], "y": [1.0, 2]}
    path = write(kind, columns, variable_format={"end": style})
    assert ll.fit(path, "y", ll.Linear(), ignore="end").predict(path) == pytest.approx([1, 2])
    with pytest.raises(ll.InputError, match=r"'end' has dates outside .* row 2.*ignore="):
        ll.fit(path, "y", ll.Linear())


def test_years_are_dates_or_numbers_as_the_model_has_them(write):
    plain = {"x": [2019.0, 2020], "y": [1.0, 2]}
    path = write("dta", plain, variable_format={"x": "%ty"})
    assert ll.fit(path, "y", ll.Lookup()).predict(plain).tolist() == [1, 2]
    assert ll.fit(plain, "y", ll.Lookup()).predict(path).tolist() == [1, 2]


def test_partly_labelled_codes_are_read_by_the_models_schema(write):
    labels = {"x": {0: "none", 3: "severe"}}
    few, many = ({"x": np.arange(size * 1.0), "y": np.arange(size * 1.0)} for size in (4, 9))
    for training in (few, many):
        model = ll.fit(write("sav", training, labels), "y", ll.Lookup())
        for batch in ([0.0, 1, 2], [0.0], [1.0], [0.0, 3], [3.0, 2, 1]):
            assert model.predict(write("sav", {"x": batch}, labels)).tolist() == batch
            assert model.predict({"x": batch}).tolist() == batch
        assert model.predict({"x": ["Severe", "1", "none"]}).tolist() == [3, 1, 0]


@pytest.fixture(params=["sav", "dta"])
def survey(request, write):
    codes = np.tile([1, 2, 3, 4], 10)
    columns = {"x": codes, "y": codes * 1.0, "z": 1 + (codes > 2)}
    return write(request.param, columns, {"x": SCALE, "z": {1: "well", 2: "ill"}})


def test_a_labelled_scale_is_ordered_by_its_codes(survey, write):
    rising = ll.Tree(max_depth=2, monotone={"x": "rising"})
    for columns, kind in (({}, "ordinal"), ({"x": "number"}, "number")):
        model = ll.fit(survey, "y", rising, features=["x"], columns=columns)
        assert model.describe()["columns"]["x"] == kind
        assert model.predict({"x": NAMES}).tolist() == [1, 2, 3, 4]
    assert ll.fit(survey, "x", ll.Constant()).classes.tolist() == NAMES
    columns, measure = {"x": [1.0, 2, 4], "y": [1.0, 2, 4]}, {"x": "ordinal"}
    model = ll.fit(write("sav", columns, {"x": SCALE}, variable_measure=measure), "y", ll.Linear())
    assert model.predict({"x": ["often", 3]}) == pytest.approx([3, 3])


@pytest.mark.parametrize(
    "options",
    [
        lambda name, _: {"model_class": ll.Linear(reference={"x": name(3)})},
        lambda name, _: {"model_class": ll.Additive(l1=0.01, cuts={"x": [name(2)]})},
        lambda name, _: {"model_class": ll.Additive(l1=0.01, special={"x": [name(4)]})},
        lambda name, _: {"columns": {"x": ll.Ordinal([name(one) for one in (2, 1, 3, 4)])}},
        lambda name, _: {"columns": {"x": ll.Groups({"rare": [name(1), name(2)]})}},
        lambda name, _: {"columns": {"x": ll.Bands([name(1), name(3)])}},
        lambda _, state: {"target": "z", "event": state(1)},
        lambda _, state: {"target": "z", "loss": ll.Costs({(state(1), state(2)): 3})},
        lambda _, state: {"target": "z", "model_class": ll.Lookup(default=state(2))},
    ],
)
def test_an_option_names_a_value_by_its_label_or_its_code(options, survey, tmp_path):
    found = []
    for naming in ((SCALE.get, {1: "well", 2: "ill"}.get), (int, int)):
        arguments = {"target": "y", "model_class": ll.Tree(max_depth=2), **options(*naming)}
        ll.fit(survey, features=["x"], **arguments).save(tmp_path / "model.json")
        model = ll.load(tmp_path / "model.json")
        assert model.predict({"x": NAMES}).tolist() == model.predict({"x": [1, 2, 3, 4]}).tolist()
        found.append(
            (model.predict({"x": [*NAMES, None]}).tolist(), model.certificate.loss, model.event)
        )
    assert found[0] == found[1]


@pytest.mark.parametrize("marker", ["always", 4])
def test_a_missing_marker_is_a_label_or_a_code(marker, survey):
    model = ll.fit(ll.Input(survey, missing=[marker]), "z", ll.Lookup(), features=["x"])
    assert model.predict({"x": ["always", "4", None]}).tolist() == ["ill"] * 3
    assert set(model.flags({"x": ["always", "4"]})) == {""}


def test_a_model_of_labels_verifies_and_exports(survey, tmp_path):
    ll.fit(survey, "y", ll.Tree(max_depth=2)).save(tmp_path / "model.json")
    model = ll.load(tmp_path / "model.json")
    assert ll.verify(model, survey).passed
    exec(ll.export(model, "python"), module := {})
    assert [module["predict"]({"x": one, "z": 2}) for one in ("often", 3, 4.0)] == [3, 3, 4]


def test_the_code_of_no_may_be_one(write):
    path = write("sav", {"x": [1.0, 2], "y": [0.0, 5]}, {"x": {1: "No", 2: "Yes"}})
    model = ll.fit(path, "y", ll.Lookup())
    assert model.predict({"x": [1, 2]}).tolist() == model.predict({"x": [False, True]}).tolist()
    assert model.predict({"x": [1, 2]}).tolist() == [0, 5]


def test_a_label_outranks_its_code(write):
    model = ll.fit(
        write("sav", {"x": [1.0, 2], "y": [1.0, 5]}, {"x": {1: "m", 2: "f"}}), "y", ll.Lookup()
    )
    assert model.predict(write("sav", {"x": [1.0, 2]}, {"x": {1: "f", 2: "m"}})).tolist() == [5, 1]
    assert "unseen" in model.flags(write("sav", {"x": [1.0]}, {"x": {1: "other"}}))[0]
    shifted = write("dta", {"x": [1, 2, 3], "y": [0.0, 1, 2]}, {"x": {1: "0", 2: "1", 3: "2"}})
    model = ll.fit(shifted, "y", ll.Lookup())
    assert model.predict(shifted).tolist() == model.predict({"x": [0, 1, 2]}).tolist() == [0, 1, 2]


def test_user_missing_values_are_missing_and_no_levels(write):
    gaps = {"x": [{"lo": 8, "hi": 9}], "t": ["zz"]}
    columns, labels = {"x": [1.0, 8, 9], "t": ["a", "zz", "b"]}, {"x": {1: "one", 9: "refused"}}
    path = write("sav", columns, labels | {"t": {"a": "Ayr", "b": "Bath"}}, missing_ranges=gaps)
    assert (spelled(path), spelled(path, "t")) == (["one", None, None], ["Ayr", None, "Bath"])
    labels = {"x": {1: "one", "a": "refused"}}
    path = write("dta", {"x": [1, "a"]}, labels, missing_user_values={"x": ["a"]})
    assert spelled(path) == ["one", None]


@pytest.mark.parametrize("kind", ["dta", "xport", "sav"])
@pytest.mark.parametrize(
    ("encoding", "word"), [("latin_1", "Köln"), ("mac_roman", "Köln"), ("euc_jp", "東京")]
)
def test_an_encoding_is_named_as_in_python(kind, encoding, word, write):
    path = write(kind, {"x": ["ZZZZ", "a"], "y": [1.0, 2]})
    path.write_bytes(path.read_bytes().replace(b"ZZZZ", word.encode(encoding)))
    assert spelled(ll.Input(path, encoding=encoding)) == [word, "a"]
    assert ll.fit(path, "y", ll.Constant(), ignore="x").rows == 2
    with pytest.raises(ll.InputError, match=r"'x' has text that cannot be decoded.*encoding="):
        ll.fit(path, "y", ll.Constant())


def test_old_stata_files_are_in_windows_1252(tmp_path):
    frame = pd.DataFrame({"x": ["Köln"], "day": [datetime(2020, 1, 5)]})
    frame.to_stata(path := tmp_path / "t.dta", version=114, convert_dates={"day": "td"})
    assert (spelled(path), spelled(path, "day")) == (["Köln"], ["2020-01-05"])


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_the_word_ordinal_takes_the_order_of_the_codes(write, kind):
    path = write(kind, {"x": [4, 1, 3, 1], "y": [4.0, 1.0, 3.0, 1.0]}, {"x": SCALE})
    column, codes = infer(open_table(path), "x", "ordinal")
    assert (column.kind, list(column.levels), codes.tolist()) == ("ordinal", NAMES, [3, 0, 2, 0])
    model = ll.fit(path, "y", ll.Lookup(), columns={"x": "ordinal"})
    assert model.predict({"x": ["often", "4"]}).tolist() == [3, 4]


def test_the_word_ordinal_needs_an_order_to_take(write, run):
    few = write("dta", {"x": [10, 2, 7]}, {"x": {10: "top"}})
    for table in (
        few,
        {"x": [10, 2, 7]},
        {"x": pd.Categorical(["a", "c", "b"], ["c", "b", "a"], True)},
    ):
        column, codes = infer(open_table(table), "x", "ordinal")
        assert column.kind == "ordinal" and codes.tolist() == [2, 0, 1]
    with pytest.raises(ll.InputError, match="order is not known"):
        infer(open_table({"x": ["low", "high"]}), "x", "ordinal")
    pd.DataFrame({"x": [10, 2, 7], "y": [3.5, 1, 2]}).to_csv("t.csv", index=False)
    run("fit", "t.csv", "--target=y", "--ordinal=x", "--max-depth=1", "-o", "model.json")
    assert '"ordinal": [2, 7, 10]' in ll.load("model.json").show("request")
