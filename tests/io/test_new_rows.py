"""At prediction, a number in another unit is refused, and a doubtful value gives a warning."""

import warnings
from datetime import date, time, timedelta

import pandas as pd
import polars as pl
import pytest

import leastloss as ll
from leastloss.sklearn import TreeRegressor

DAYS = [0, 3, 10, 30]
TOWNS = {"town": ["Leeds", "York", "Leeds", "York"], "y": [1.0, 2.0, 1.0, 2.0]}


def line_on(values, **options):
    return ll.fit({"x": values, "y": [float(one) for one in DAYS]}, "y", ll.Linear(), **options)


@pytest.mark.parametrize("stored_as", [float, str])
@pytest.mark.parametrize(
    ("per_day", "cause"), [(1, "days"), (864e5, "smaller unit"), (864e11, "nanoseconds")]
)
def test_durations_in_another_unit_are_refused(per_day, cause, stored_as):
    waits = [timedelta(one) for one in DAYS]
    for model in line_on(waits), line_on(waits, columns={"x": ll.Bands([timedelta(5)])}):
        for days in DAYS, [3]:
            with pytest.raises(ll.InputError, match=cause):
                model.predict({"x": [stored_as(one * per_day) for one in days]})


def test_the_durations_that_pandas_writes_to_a_spreadsheet_are_refused(tmp_path):
    waits = pd.to_timedelta(DAYS, "D")
    pd.DataFrame({"x": waits, "z": DAYS}).to_excel(tmp_path / "new.xlsx", index=False)
    with pytest.raises(ll.InputError, match="days"):
        line_on(waits).predict(tmp_path / "new.xlsx")


def test_a_time_of_day_as_a_fraction_is_refused():
    with pytest.raises(ll.InputError, match="larger unit"):
        line_on([time(9, one) for one in DAYS]).predict({"x": 0.38})


@pytest.mark.parametrize(
    ("value", "days"),
    [(0, 0), (43_200, 0.5), (86_400 * 90, 90), ("00:00:20", 20 / 86_400), (timedelta(900), 900)],
)
def test_seconds_and_durations_of_any_size_are_read(value, days):
    model = line_on([timedelta(one) for one in DAYS])
    assert model.predict({"x": [value]}) == pytest.approx([days], abs=1e-9)


def test_durations_are_refused_where_training_counted_days():
    with pytest.raises(ll.InputError, match="read as seconds"):
        line_on(DAYS).predict({"x": [timedelta(3)]})
    in_seconds = line_on([86_400 * one for one in DAYS])
    assert in_seconds.predict({"x": [timedelta(3)]}) == pytest.approx([3])


@pytest.mark.parametrize("step", [1, 700])
def test_days_count_only_as_in_a_spreadsheet(step):
    dates = [date(1975, 1, 1) + timedelta(step * one) for one in DAYS]
    model = line_on(dates)
    for origin in date(1960, 1, 1), date(1970, 1, 1):
        with pytest.raises(ll.InputError, match="Stata"):
            model.predict({"x": [(one - origin).days for one in dates]})
    dates += [date(1974, 6, 1), date(2060, 1, 1)]
    for one in dates:
        with pytest.warns(ll.InputWarning, match="spreadsheet's days"):
            predicted = model.predict({"x": (one - date(1899, 12, 30)).days})
        assert predicted == pytest.approx(model.predict({"x": one}))


def test_an_unseen_category_warns_once_at_the_callers_line_without_its_value(tmp_path):
    model = ll.fit(TOWNS, "y", ll.Linear())
    for at, town in enumerate(["York", "Yrok", "Leds"]):
        pl.DataFrame({"town": [town]}).write_parquet(tmp_path / f"{at}.parquet")
    for table in {"town": ["York", "Yrok", "Leds"]}, tmp_path:
        with pytest.warns(ll.InputWarning, match="'town' has values that training never") as seen:
            assert model.predict(table)[0] == pytest.approx(2)
        (warning,) = seen
        assert warning.filename == __file__ and "Yrok" not in str(warning.message)


def test_what_reports_unseen_values_itself_or_meets_them_in_folds_is_quiet(tmp_path):
    model, new = ll.fit(TOWNS, "y", ll.Linear()), pd.DataFrame({"town": ["Yrok"]})
    estimator = TreeRegressor().fit(pd.DataFrame(TOWNS)[["town"]], TOWNS["y"])
    with warnings.catch_warnings(action="error"):
        model.predict({"town": ["york "]})
        estimator.predict(new)
        assert model.flags(new).tolist() == ["unseen category: town"]
        assert ll.write_predictions(model, new, tmp_path / "scored.csv")
