"""Model files: old ones open whole, and damaged ones are refused."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss import _limits
from leastloss._classes.table import MODEL_CLASSES
from leastloss._model.migrations import FORMAT_VERSION

EXHAUSTIVE = pytest.mark.exhaustive
SAVED = sorted((Path(__file__).parents[1] / "saved_models").glob("v*-*.json"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_files_of_every_released_format_open_whole(path, penguins, tmp_path):
    model = ll.load(path)
    expected = json.loads((path.parent / "predictions.json").read_text())[path.stem]
    assert model.predict(penguins)[::20].ravel().tolist() == pytest.approx(expected)
    model.save(tmp_path / "again.json")
    before, after = (json.loads(one.read_bytes()) for one in (path, tmp_path / "again.json"))
    if before["version"] < FORMAT_VERSION:
        assert after.pop("first_version") == before["version"]
        assert ("refit_reason" in after) == (path.stem == "v2-tree-monotone")
        after.pop("refit_reason", None)
    assert after["schema"].pop("reads_as_format_2", False) == (before["version"] < 3)
    assert after == before | {"version": FORMAT_VERSION, "loss": after["loss"]}
    flat = [loss.pop("settings", {}) | loss for loss in (before["loss"], after["loss"])]
    assert flat[0] == flat[1]
    assert pickle.loads(pickle.dumps(model)).describe() == model.describe()


def test_a_huge_model_file_is_refused_unread(tmp_path, monkeypatch):
    with open(tmp_path / "huge.json", "wb") as file:
        file.truncate(2**30 + 1)
    monkeypatch.delattr("leastloss._model.file.read_bytes")
    with pytest.raises(ll.InputError, match="limit of 1 GiB"):
        ll.load(tmp_path / "huge.json")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_model_class_has_a_saved_file(version):
    files = [path for path in SAVED if path.name.startswith(f"v{version}-")]
    kinds = {ll.load(path).describe()["class"] for path in files}
    assert kinds == (
        {"tree", "linear", "constant", "lookup"} if version == 1 else set(MODEL_CLASSES)
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: '{"extra":' + "[" * 100_000, "damaged"),
        (lambda text: "a,b\n1,2\n", "not a leastloss model"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "newer.*Upgrade"),
        (
            lambda text: json.dumps(json.loads(text)).replace('"children": [1,', '"children": [0,'),
            "do not form a tree",
        ),
        (
            lambda text: text.replace('"class": "tree"', '"class": "bush"'),
            "class 'bush' is unknown",
        ),
        (lambda text: text.replace('"max_depth"', '"max_height"'), "damaged.*max_height"),
        (lambda text: text.replace('"version": 1', '"version": 0'), "never existed"),
        (lambda text: text.replace('"column": ', '"column": 9'), "names no column"),
    ],
)
def test_damaged_model_files(damage, message, tmp_path):
    (tmp_path / "bad.json").write_text(damage((SAVED[0].parent / "v1-tree.json").read_text()))
    with pytest.raises(ll.InputError, match=message):
        ll.load(tmp_path / "bad.json")


def test_a_model_file_takes_memory_by_its_size_up_to_the_limit(monkeypatch):
    tracemalloc.start()
    ll.load(SAVED[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < _limits.MAX_MODEL_FILE_BYTES / 10

    monkeypatch.setattr(_limits, "MAX_MODEL_FILE_BYTES", SAVED[0].stat().st_size - 1)
    with pytest.raises(ll.InputError, match="larger than the limit"):
        ll.load(SAVED[0])


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


@pytest.mark.parametrize(
    "path",
    [
        # An older file is migrated, and then meets the same checks as a new one.
        pytest.param(
            one, marks=() if one.stem[:2] == "v3" or one.stem[3:] == "tree" else EXHAUSTIVE
        )
        for one in SAVED
    ],
    ids=lambda path: path.stem,
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.long
def test_a_mutated_model_file_works_or_is_refused(path, penguins, tmp_path):
    rng, table, refused = np.random.default_rng(0), pl.read_csv(penguins, null_values="NA")[::12], 0
    for _ in range(120):
        document = json.loads(path.read_text())
        places = list(places_in(document))
        holder, key = places[rng.integers(len(places))]
        holder[key] = [
            None,
            -1,
            0,
            1,
            2,
            99,
            10**30,
            0.5,
            -1e308,
            "",
            "date",
            "level",
            [],
            {},
            True,
        ][rng.integers(15)]
        (tmp_path / "bad.json").write_text(json.dumps(document))
        try:
            model = ll.load(tmp_path / "bad.json")
            assert (
                len(model.predict(table))
                == len(model.flags(table))
                == len(model.explain(table))
                == len(table)
            )
            assert (
                model.describe() and str(model) and model.show("columns") and len(model.to_table())
            )
            assert (
                str(ll.evaluate(model, table)) and ll.export(model, "python") and model.show("dot")
            )
        except ll.InputError:
            refused += 1
    assert refused > 48


def edited(model, path, edit):
    model.save(path)
    document = json.loads(path.read_text())
    edit(document)
    path.write_text(json.dumps(document))
    return ll.load(path)


def test_a_file_outlives_changes_to_the_list_of_losses(penguins, tmp_path):
    def edit(document):
        document["baselines"]["withdrawn"] = document["baselines"].pop("absolute")

    model = ll.fit(penguins, "body_mass_g", ll.Tree(max_depth=1))
    evaluation = ll.evaluate(edited(model, tmp_path / "model.json", edit), penguins)
    assert list(evaluation.losses) == ["squared", "worst_case"]
    assert evaluation.loss == pytest.approx(model.certificate.loss)


def test_an_unknown_loss_is_refused(penguins, tmp_path):
    model = ll.fit(penguins, "body_mass_g", ll.Constant())
    with pytest.raises(ll.InputError, match="loss 'novel' is unknown"):
        edited(model, tmp_path / "model.json", lambda file: file["loss"].update(name="novel"))


def test_a_saved_users_loss_is_kept_apart_from_a_built_in_one_of_its_name(penguins, tmp_path):
    model = ll.fit(penguins, "body_mass_g", ll.Constant())
    loaded = edited(model, tmp_path / "model.json", lambda file: file["loss"].update(custom=True))
    assert loaded.certificate.loss_name == "custom squared"
    assert "mean custom squared loss" in str(loaded)
    assert ll.evaluate(loaded, penguins, loss="absolute").loss > 0


@pytest.mark.parametrize(
    ("text", "expected"),  # The predictions are those of the release that took these formulas.
    [
        ("IF(day > 'NA', 1, ROUND(x, 1, 2))", [-1.3, 0.4, 7.8, 100]),
        ("IF(NOT day > 'NA', 1, ROUND(x,,1))", [-1.3, 0.4, 7.8, 100]),
        ("IF(day <> '', 7, 0 < x < 5)", [1, 1, 1, 1]),
        ("IF(day IS NULL, 2, LOG10(x, 2))", [2.625, -0.3565473235138125, 0.8904210188009142, 2]),
        ("IF(day IS NULL, 3, IF(x > 0,, 3))", [2.625, 3, 3, 3]),
    ],
)
def test_a_saved_formula_with_a_slip_predicts_as_it_did(text, expected, tmp_path):
    plain = json.loads((SAVED[0].parent / "formula-with-slips.json").read_bytes())
    plain["settings"]["expression"], plain["model"]["texts"] = text, [text]
    (tmp_path / "old.json").write_text(json.dumps(plain))
    rows = {"x": [-1.26, 0.44, 7.77, 100], "day": ["2024-01-01", "2024-02-01", "2024-03-01", None]}

    ll.load(tmp_path / "old.json").save(tmp_path / "new.json")

    assert ll.load(tmp_path / "new.json").predict(rows).tolist() == pytest.approx(expected)
