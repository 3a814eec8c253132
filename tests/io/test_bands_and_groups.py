"""`Bands` and `Groups` as column types."""

import json
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastloss as ll

AGES = {"Age": ll.Bands([25, 40, 60])}
HOMES = {"home": ll.Groups({"owns": ["owner", "parents"]})}


def people(rows=200):
    rng = np.random.default_rng(0)
    age, home = rng.integers(18, 80, rows), rng.choice(["owner", "parents", "rent", "hostel"], rows)
    y = (
        3.0 * (age > 25)
        + 5 * (age > 60)
        + np.isin(home, ["owner", "parents"])
        + rng.random(rows) / 9
    )
    return pl.DataFrame({"Age": age, "home": home, "y": y})


@pytest.mark.parametrize(
    ("model_class", "optimizer"),
    [
        *((ll.Tree(max_depth=2), one) for one in ("exact", "greedy", "local")),
        (ll.Tree(splits="multiway"), "auto"),
        (ll.Tree(max_depth=2, monotone={"Age": "rising"}), "auto"),
        (ll.Tree(max_depth=2, bins=8), "auto"),
        (ll.Lookup(), "auto"),
    ],
)
def test_a_fit_is_that_of_a_table_binned_beforehand(model_class, optimizer, tmp_path):
    table = people()
    binned = table.with_columns(
        Age=sum((pl.col("Age") > cut).cast(int) for cut in (25, 40, 60)),
        home=pl.col("home").replace(["owner", "parents"], "owns"),
    )
    plain = ll.fit(
        binned, "y", model_class, optimizer=optimizer, columns={"Age": ll.Ordinal(range(4))}
    )

    ll.fit(table, "y", model_class, optimizer=optimizer, columns=AGES | HOMES).save(tmp_path / "m")

    model = ll.load(tmp_path / "m")
    assert model.predict(table).tolist() == plain.predict(binned).tolist()
    assert ll.verify(model, table).passed
    assert " over " not in model.show("rules")


def test_rules_and_pictures_are_in_the_users_units():
    model = ll.fit(people(), "y", ll.Tree(max_depth=2), features=["Age"], columns=AGES)
    assert model.explain({"Age": [25, 61]}) == ["Age <= 25", "Age > 60"]
    two_cuts = ll.fit(people(), "y", ll.Tree(max_leaves=3), features=["Age"], columns=AGES)
    assert two_cuts.explain({"Age": 30}) == ["25 < Age <= 60"]
    assert "Age <= 60" in str(two_cuts)
    assert "&lt;= 60" in two_cuts.show("svg")
    assert {node.get("threshold") for node in two_cuts.describe()["nodes"]} == {25, 60, None}


def test_a_groups_values_are_shown():
    model = ll.fit(people(), "y", ll.Tree(), columns=AGES | HOMES)
    for form in ("text", "rules", "columns"):
        assert "home = owns stands for owner, parents." in model.show(form)
    assert model.describe()["binned_columns"] == {
        "Age": {"cuts": [25, 40, 60]},
        "home": {"groups": {"owns": ["owner", "parents"]}, "ordered": False},
    }


@pytest.mark.parametrize(
    "cut", ["2024-01-31", date(2024, 1, 31), np.datetime64("2024-01-31", "ns")]
)
def test_dates_are_cut_however_they_are_written(cut):
    table = {"day": ["30/01/2024", "31/01/2024", "01/02/2024"], "y": [1.0, 1.0, 5.0]}
    model = ll.fit(table, "y", ll.Lookup(), columns={"day": ll.Bands([cut])})
    assert model.predict({"day": ["01/02/2024", "02/01/2024"]}).tolist() == [5, 1]
    assert model.explain({"day": date(2024, 1, 31)}) == ["day <= 2024-01-31"]


@pytest.mark.parametrize("cells", ["1 2 3 10", "1.0 2.0 3.0 10.0"])
def test_numeric_codes_are_grouped_from_a_file(cells, run, tmp_path):
    lines = [f"{code},{y}" for code, y in zip(cells.split(), [1, 3, 5, 7], strict=True)]
    (tmp_path / "t.csv").write_text("\n".join(["zone,y", *lines]))
    model = ll.fit("t.csv", "y", ll.Lookup(), columns={"zone": ll.Groups({"in": [1, "2"]})})
    assert model.predict("t.csv").tolist() == [2, 2, 5, 7]


def test_groups_keep_an_order_only_if_they_are_runs():
    sizes = pd.Categorical(["S", "M", "L", "XL"], ["XS", "S", "M", "L", "XL"], ordered=True)
    table = pd.DataFrame({"size": sizes, "y": [1.0, 2, 3, 4]})

    def fitted(members):
        return ll.fit(table, "y", ll.Lookup(), columns={"size": ll.Groups({"big": members})})

    runs = fitted(["L", "XL"])
    assert list(runs.bins()["size"].groups) == ["XS", "S", "M", "big"]
    assert runs.describe()["columns"]["size"] == "ordinal"
    assert "unseen category: size" in runs.flags({"size": "XS"})[0]
    assert fitted(["S", "XL"]).describe()["columns"]["size"] == "category"


def test_a_target_can_be_banded_or_grouped(tmp_path):
    table = people()
    for target, columns, labels in [
        ("Age", {"Age": ll.Bands([60])}, ["up to 60", "over 60"]),
        ("home", HOMES, ["hostel", "owns", "rent"]),
    ]:
        ll.fit(table, target, ll.Tree(max_depth=1), columns=columns).save(tmp_path / "m")
        model = ll.load(tmp_path / "m")
        assert model.classes.tolist() == labels
        assert ll.verify(model, table).passed
        assert ll.evaluate(model, table).losses["zero_one"]["loss"] == model.certificate.loss


@pytest.mark.parametrize("role", ["weights", "copies", "exposure", "offset", "group"])
def test_a_column_in_another_role_cannot_be_banded(role):
    with pytest.raises(ll.InputError, match=f"'Age' is the {role}.*cannot be read as Bands"):
        ll.fit(people(), "y", ll.Linear(), columns=AGES, **{role: "Age"})


@pytest.mark.parametrize("form", ["csv", "parquet", "dask"])
@pytest.mark.long
def test_a_table_in_parts_is_read_as_the_whole(form, tmp_path):
    table = people(6000).with_columns(pl.col("Age") + pl.int_range(6000) / 6001)
    lone = table["Age"][4321]  # Alone in its band, and unlikely to be in a sample.
    columns = {"Age": ll.Bands([10, lone - 1e-9, lone]), **HOMES}
    source = tmp_path
    if form == "dask":
        source = pytest.importorskip("dask.dataframe").from_pandas(table.to_pandas(), npartitions=3)
    else:
        for at, part in enumerate(table.iter_slices(2000)):
            getattr(part, f"write_{form}")(tmp_path / f"{at}.{form}")

    whole, parts = (ll.fit(one, "y", ll.Linear(), columns=columns) for one in (table, source))

    assert parts.predict(table) == pytest.approx(whole.predict(table))
    probes = {"Age": [5, lone, table["Age"].max(), 80.5], "home": ["rent"] * 4}
    assert parts.flags(probes).tolist() == whole.flags(probes).tolist()
    notes = [[one for one in model.notes if one.code == "empty_bands"] for model in (whole, parts)]
    assert notes[0] == notes[1] != []


def test_new_cells_are_read_as_the_training_cells_were(tmp_path):
    (tmp_path / "t.csv").write_text("x;share;y\n1,5;10%;1\n2,5;20%;2\n-999;30%;7\n1.000,5;40%;4\n")
    table = ll.Input(tmp_path / "t.csv", missing=["-999"])
    model = ll.fit(table, "y", ll.Lookup(), features=["x"], columns={"x": ll.Bands([2, 100])})
    assert model.predict({"x": ["1,500", "1.500", "-999"]}).tolist() == [1, 4, 7]
    shares = ll.fit(table, "y", ll.Lookup(), features=["share"], columns={"share": ll.Bands([0.2])})
    assert shares.predict({"share": ["20%", "21%"]}).tolist() == [1.5, 5.5]
    with pytest.raises(ll.InputError, match="same unit"):
        shares.predict({"share": [15, 35]})


def test_empty_bands_and_unseen_values_are_noted_and_flagged():
    table = people().filter(~pl.col("Age").is_between(41, 60))
    model = ll.fit(table, "y", ll.Tree(), columns=AGES | HOMES)
    assert ["'over 40 to 60'" in one for one in model.notes if one.code == "empty_bands"] == [True]
    rows = {"Age": [30, 50, 99, 30], "home": ["owner", "rent", "rent", "owns"], "y": [1.0] * 4}
    assert model.flags(rows).tolist() == [
        "",
        "empty band: Age",
        "extrapolation: Age",
        "unseen category: home",
    ]
    (note,) = (one for one in ll.evaluate(model, rows).notes if one.code == "unseen_values")
    assert "'parents'" in note


def test_drift_is_between_bands():
    table = people(600)
    model = ll.fit(table, "y", ll.Tree(), columns=AGES | HOMES)
    within = table.with_columns(
        pl.col("Age").clip(25, 61), pl.col("home").replace("owner", "parents")
    )
    own, same, moved = (
        ll.evaluate(model, one).describe()["drift"]
        for one in (table, within, table.with_columns(pl.col("Age") + 20))
    )
    assert own == same != moved


@pytest.mark.parametrize(
    "model_class", [ll.Tree(max_depth=1), ll.Linear(l1=0.3), ll.Additive(l1=0.2)]
)
def test_an_unused_column_leaks_nothing_and_still_verifies(model_class, tmp_path):
    rng = np.random.default_rng(1)
    table = people().with_columns(
        secret=rng.choice(["zebra", "yak", "xerus", "wombat"], 200), pay=rng.random(200) + 7654
    )
    columns = {"secret": ll.Groups({"zebra and yak": ["zebra", "yak"]}), "pay": ll.Bands([7654.5])}
    model = ll.fit(table, "y", model_class, columns=columns)
    model.save(tmp_path / "m")

    text = (tmp_path / "m").read_text() + json.dumps(model.describe())
    assert not {"secret", "pay"} & set(model.describe()["used_columns"])
    assert not any(
        word in text for word in ("zebra", "yak", "xerus", "wombat", str(table["pay"].max()))
    )
    assert ll.verify(ll.load(tmp_path / "m"), table, search=True).passed
    assert not ll.verify(
        ll.load(tmp_path / "m"), table.with_columns(pl.col("secret").reverse())
    ).passed
    assert model.bins()["secret"].groups.keys() == {"zebra and yak"}


@pytest.mark.parametrize(
    ("at", "change"),
    [
        (0, {"cuts": [40, 25, 60]}),
        (0, {"cuts": [25, 40]}),
        (0, {"cuts": [25, 40, 61]}),
        (0, {"raw": None}),
        (0, {"raw": {"name": "other", "kind": "number"}}),
        (0, {"absent": [9]}),
        (1, {"groups": [0, 1, 1]}),
        (1, {"groups": [0, 1, 1, 7]}),
        (1, {"raw": {"name": "home", "kind": "category", "levels": ["a", "A", "b", "c"]}}),
    ],
)
def test_damaged_bins_are_refused_on_loading(at, change, tmp_path):
    ll.fit(people(), "y", ll.Lookup(), columns=AGES | HOMES).save(path := tmp_path / "m")
    saved = json.loads(path.read_text())
    saved["schema"]["features"][at] |= change
    path.write_text(json.dumps(saved))
    with pytest.raises(ll.InputError, match="damaged"):
        ll.load(path)


@pytest.mark.parametrize(
    ("name", "declare", "cause"),
    [
        ("home", lambda: ll.Groups({"a": ["ownr"]}), "no value of 'home' called 'ownr'.*'owner'"),
        ("home", lambda: ll.Groups({"a": ["owner"], "b": ["owner"]}), "overlap"),
        ("home", lambda: ll.Groups({"a": ["owner"], "b": ["OWNER "]}), "overlap"),
        ("home", lambda: ll.Groups({"a": ["owner"]}, ordered=True), "leave out 'hostel'"),
        ("home", lambda: ll.Bands([1]), "'home' cannot be cut into bands of numbers"),
        ("Age", lambda: ll.Bands(["2024-01-01"]), "'Age' cannot be cut into bands of dates"),
        ("Age", lambda: ll.Bands([40, 25]), "sorted"),
        ("Age", lambda: ll.Bands([25, np.inf]), "finite"),
    ],
)
def test_bad_bins_are_refused_with_their_cause(name, declare, cause):
    with pytest.raises(ll.InputError, match=cause):
        ll.fit(people(), "y", ll.Lookup(), columns={name: declare()})


@pytest.mark.parametrize(
    "text", ["Age / 10", "Age <= 30", "Age < 25", "Age = 25", "home = 'owner'", "home > 'rent'"]
)
def test_a_formula_that_looks_inside_a_bin_is_refused(text):
    with pytest.raises(ll.InputError, match="needs the raw values"):
        ll.fit(people(), "y", ll.Formula(text), columns=AGES | HOMES)
