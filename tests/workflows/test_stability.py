"""`stability` repeats a model's whole procedure on resamples."""

import json
import os
import shlex
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import leastloss as ll
from leastloss._workflows import stability as workflow
from leastloss._workflows.resampling import Resample


def table_of(seed=0, rows=120, signal=1.5, columns=3):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    table = pl.DataFrame(x, [f"x{at}" for at in range(columns)])
    return table.with_columns(y=(signal * x[:, 0] + rng.logistic(size=rows) > 0).astype(int))


def drawn(seed, turn, count):
    return np.random.default_rng([seed, turn]).integers(count, size=count)


def test_the_figures_are_those_of_a_bootstrap_by_hand():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(60, 2)), rng.uniform(1, 3, 60)
    y, design = x[:, 0] + rng.normal(size=60), np.column_stack([np.ones(60), x])
    table = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "w": weights, "y": y})
    table = pl.concat([table[:1].with_columns(y=np.nan), table])
    model = ll.fit(table, "y", ll.Linear(), weights="w")
    found = ll.stability(model, table, repeats=12, seed=3)

    def predicted(rows):
        root = np.sqrt(weights[rows])
        return design @ np.linalg.lstsq(design[rows] * root[:, None], y[rows] * root)[0]

    def loss(values, rows=slice(None)):
        return np.average((values - y)[rows] ** 2, weights=weights[rows])

    samples, own = [drawn(3, turn, 60) for turn in range(12)], predicted(np.arange(60))
    refits = np.array(list(map(predicted, samples)))
    optimism = np.mean(
        [loss(one, rows) - loss(one) for one, rows in zip(refits, samples, strict=True)]
    )
    assert found.optimism["loss"] == pytest.approx(optimism)
    assert found.corrected["loss"] == pytest.approx(loss(own) - optimism)
    moves = np.abs(refits - own).mean(axis=0)
    expected = np.column_stack([own, *np.quantile(refits, [0.025, 0.975], axis=0), moves])
    assert found.predictions[1:].to_numpy() == pytest.approx(expected)
    assert set(found.predictions.row(0)) == {None}
    assert found.change["mean_absolute_change"] == pytest.approx(np.average(moves, weights=weights))
    is_inside = (found.change["low"] <= refits - own) & (refits - own <= found.change["high"])
    assert np.average(is_inside.mean(axis=0), weights=weights) == pytest.approx(0.95, abs=0.005)


def test_columns_flips_and_auc_are_those_of_separate_fits():
    table, stump = table_of(signal=0.4), ll.Tree(max_depth=1)
    model = ll.fit(table, "y", stump).with_cutoff(0.45)
    found, uses, flips, gaps = ll.stability(model, table, repeats=10), [], [], []
    for turn in range(10):
        sample = table[np.sort(drawn(0, turn, 120))]
        refit = ll.fit(sample, "y", stump).with_cutoff(0.45)
        uses += refit.describe()["used_columns"]
        flips.append(refit.predict(table) != model.predict(table))
        aucs = [roc_auc_score(one["y"], refit.predict_proba(one)[:, 1]) for one in (sample, table)]
        gaps.append(aucs[0] - aucs[1])
    assert found.columns == {name: uses.count(name) / 10 for name in ("x0", "x1", "x2")}
    assert len(set(uses)) > 1 and found.optimism["auc"] == pytest.approx(np.mean(gaps))
    assert found.predictions["flip_rate"].to_numpy() == pytest.approx(np.mean(flips, axis=0))


@pytest.mark.long
def test_on_noise_the_corrected_auc_is_near_a_half():
    figures = []
    for table in (table_of(seed, 300, 0, 5) for seed in range(4)):
        found = ll.stability(ll.fit(table, "y", ll.Linear()), table, repeats=10)
        figures.append([found.apparent["auc"], found.corrected["auc"]])
    apparent, corrected = np.mean(figures, axis=0)
    assert apparent > 0.555 and abs(corrected - 0.5) < 0.035


LIST = [ll.Constant(), ll.Tree(max_depth=1), ll.Linear(l1=0.05, keep=["x1"])]
WAYS = {
    "automatic": lambda table: ll.fit(table, "y", max_terms=6, seed=4),
    "costs": lambda table: ll.study(table, "y", "tree", loss=ll.Costs({(1, 0): 3}), folds=3).model,
    "greedy": lambda table: ll.fit(table, "y", ll.Tree(max_depth=2), optimizer=ll.Greedy(bins=4)),
    "list": lambda table: ll.select(table, "y", LIST, loss="log", simplicity=0, folds=3).best,
    "aim": lambda table: ll.study(table, "y", ll.Linear(), sensitivity=0.9, seed=2).model,
    "in time": lambda table: (
        ll.select(table, "y", up_to=ll.Linear(), time_order="x2", folds=2).best
    ),
    "compared": lambda table: ll.compare(table, "y", {"some": LIST[1:]}, folds=2).models["some"],
    "usual": lambda table: ll.compare(table, "y", tree=ll.Tree(max_depth=1), folds=2).models[
        "linear model"
    ],
}


@pytest.mark.parametrize("way", WAYS)
def test_a_saved_procedure_gives_the_model_again_on_the_same_rows(way, tmp_path, monkeypatch):
    table, seen = table_of(1, 80), []
    WAYS[way](table).save(tmp_path / "model.json")
    model, followed = ll.load(tmp_path / "model.json"), workflow.followed
    monkeypatch.setattr(Resample, "of", lambda data, folds, cells, _: Resample(data, folds, cells))
    monkeypatch.setattr(
        workflow, "followed", lambda *given: seen.append(followed(*given)) or seen[0]
    )
    found = ll.stability(model, table, repeats=1)
    assert not found.notes and found.change["mean_absolute_change"] < 1e-12
    assert (seen[0].cutoff, seen[0]._record.choice) == (model.cutoff, model._record.choice)
    assert seen[0].describe()["settings"] == model.describe()["settings"]


@pytest.mark.long
def test_the_kind_and_the_cut_off_are_chosen_again(monkeypatch):
    table = table_of(2, signal=0.9)
    found = ll.stability(ll.select(table, "y", LIST, loss="log", folds=2).best, table, repeats=8)
    assert len(found.kinds) > 1 and sum(found.kinds.values()) == pytest.approx(1)

    model, cutoffs, of = (
        ll.study(table, "y", ll.Linear(), specificity=0.8).model,
        [],
        workflow.Refit.of,
    )
    monkeypatch.setattr(
        workflow.Refit, "of", lambda one, *rest: cutoffs.append(one.cutoff) or of(one, *rest)
    )
    ll.stability(model, table, repeats=3)
    ll.stability(model.with_cutoff(0.3), table, repeats=2)
    assert len(set(cutoffs[:3])) == 3 and cutoffs[3:] == [0.3, 0.3]


def test_duplicates_do_not_win_the_choice_for_a_model_that_remembers_rows():
    table = table_of(0, 60, 0, 2)
    model = ll.select(table, "y", [ll.Constant(), ll.Tree(max_depth=12)], optimizer="greedy").best
    assert ll.stability(model, table, repeats=10).kinds.get("tree", 0) <= 0.2


def test_a_clear_signal_is_chosen_about_as_often_as_on_new_tables():
    rng = np.random.default_rng(0)
    table = table_of(0, 100, 0, 4).with_columns(
        y=0.65 * pl.col("x0") + rng.permutation(rng.normal(size=100))
    )
    model = ll.select(table, "y", [ll.Constant(), ll.Linear()], folds=3).best
    assert ll.stability(model, table, repeats=12).kinds["linear model"] > 0.6


@pytest.mark.parametrize("roles", [{}, {"group": "g"}, {"copies": "n"}, {"time_order": "g"}])
@pytest.mark.parametrize("folds", [2, 4])
def test_no_fold_of_a_resample_tests_what_it_trains_on(roles, folds):
    rows = 12 if "copies" in roles else 90
    table = table_of(0, rows).with_columns(g=np.arange(rows) // 3, n=np.arange(rows) + 5)
    model = ll.study(table, "y", ll.Constant(), features=["x0"], folds=folds, **roles).model
    start = workflow._Bootstrap.of(model, table, None)
    resample = Resample.of(start.data, start.folds, start.cells, np.random.default_rng(0))
    data, outer = resample.data, resample.folds.outer(np.arange(len(resample.data)))
    assert data.sample_size == start.data.sample_size and len(set(data.lines)) < len(data)
    units = (data.lines - 1) // (3 if "group" in roles else 1)
    if "group" in roles:  # A group's rows are drawn equally often.
        assert not np.ptp(np.bincount(data.lines - 1, minlength=rows).reshape(-1, 3), axis=1).any()
    for split in (*outer, *(one for some in resample.folds.inner(outer) for one in some)):
        if "copies" in roles:  # Each copy's duplicates lie on one side.
            bundles = resample.folds.bundles
            assert not (split.train_counts % bundles[split.train]).any() and bundles.max() > 2
            assert not (split.test_counts % bundles[split.test]).any()
        else:
            assert not set(units[split.train]) & set(units[split.test])


@pytest.mark.long
def test_copies_are_as_the_table_written_out():
    counts = pl.DataFrame({"x": [0, 0, 1, 1, 2, 2], "y": [0, 1] * 3, "n": [30, 8, 21, 19, 5, 26]})
    written = counts[np.repeat(np.arange(6), counts["n"])].drop("n")
    short = ll.stability(ll.fit(counts, "y", ll.Linear(), copies="n"), counts, repeats=5)
    long = ll.stability(ll.fit(written, "y", ll.Linear()), written, repeats=5)
    assert short.optimism == pytest.approx(long.optimism, abs=1e-6)
    assert short.change == pytest.approx(long.change, abs=1e-6)

    many = counts.with_columns(pl.col("n") * 10**6)
    model = ll.select(many, "y", [ll.Constant(), ll.Linear()], copies="n", loss="log").best
    change = ll.stability(model, many, repeats=5).change["mean_absolute_change"]
    assert 0.3 < change * 1000 / short.change["mean_absolute_change"] < 3


def test_the_result_is_the_same_on_any_threads_and_moves_with_the_seed():
    table = table_of()
    model = ll.select(table, "y", LIST[:2], folds=2).best
    runs = [
        ll.stability(model, table, 4, threads=count, seed=seed)
        for count, seed in ((1, 0), (3, 0), (1, 1))
    ]
    assert runs[0].describe() == runs[1].describe() != runs[2].describe()


def test_failed_resamples_are_counted():
    table = pl.DataFrame({"x": np.arange(20), "y": [1] + [0] * 19})
    found = ll.stability(ll.fit(table, "y", ll.Tree(max_depth=1)), table, repeats=10)
    lacking = sum(0 not in drawn(0, turn, 20) for turn in range(10))
    assert lacking and (found.failed, found.repeats) == (lacking, 10 - lacking)
    assert f"{lacking} could not be fitted" in str(found) and "only one class" in found.notes[0]


def test_a_time_limit_or_ctrl_c_gives_what_there_is(monkeypatch):
    table, refit = table_of(), workflow._Bootstrap.refit
    model = ll.fit(table, "y", ll.Linear())
    found = ll.stability(model, table, time_limit=0)
    assert found.repeats == 0 and "No refit was finished. The time limit" in str(found)

    def interrupting(self, turn, seed, budget):
        if turn == 3:
            os.kill(os.getpid(), signal.SIGINT)
            while not budget.poll():
                pass
        return refit(self, turn, seed, budget)

    monkeypatch.setattr(workflow._Bootstrap, "refit", interrupting)
    with pytest.raises(ll.Interrupted) as caught:
        ll.stability(model, table, threads=1)
    assert caught.value.result.optimism == ll.stability(model, table, repeats=3).optimism
    assert [one.code for one in caught.value.result.notes] == ["refits_skipped"]


def test_a_time_to_an_event_moves_as_a_risk(examples):
    table = pl.read_csv(examples / "gbsg.csv").head(150)
    time, status = "rfstime", "status"
    model = ll.fit(table, ll.Survival(time, status, horizon=900), ll.Constant())
    found = ll.stability(model, table, repeats=8)
    assert found.predictions["prediction"].to_numpy() == pytest.approx(model.predict(table))
    assert 0.01 < found.change["mean_absolute_change"] < 0.08 and "risk of" in str(found)


def test_an_older_file_refits_its_class_and_says_so(penguins):
    model = ll.load(Path(__file__).parents[1] / "saved_models" / "v2-tree.json")
    found = ll.stability(model, penguins, repeats=2)
    assert [one.code for one in found.notes] == ["no_procedure"] and "no record" in str(found)


def test_what_cannot_be_refitted_is_refused(tmp_path):
    table = table_of()
    model = ll.fit(table, "y", ll.Linear())
    for given, message in (
        ((ll.recalibrate(model, prevalence=0.1), table), "recalibrated model or a product"),
        ((model, table[1:]), "not the table"),
        ((model, table, 0), "repeats must be"),
        ((ll.fit(table, ["x0", "x1"], ll.Constant()), table), "one target"),
    ):
        with pytest.raises(ll.InputError, match=message):
            ll.stability(*given)
    model.save(path := tmp_path / "model.json")
    for damage in ({"folds": 1}, {"optimizer": {"name": "best"}}):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"procedure": damage}))
        with pytest.raises(ll.InputError, match="how it was fitted"):
            ll.load(path)


def test_the_commands_the_report_and_the_charts(run, penguins):
    fit = shlex.split("--target species --max-depth 2 --cv 0 --stability 3 -o m.json --json")
    first = json.loads(run("fit", penguins, *fit).stdout)["stability"]
    again = run(
        "stability",
        "m.json",
        penguins,
        *shlex.split("--repeats 3 --json -o r.csv --report p.html"),
    )
    assert json.loads(again.stdout) == first and first["repeats"] == 3
    assert pl.read_csv("r.csv").height == 344 and "Instability:" in Path("p.html").read_text()
    found = ll.stability(ll.load("m.json"), penguins, repeats=2)
    assert len(ll.plot(found, "instability").axes[0].collections[0].get_segments()) == 344
    with pytest.raises(ll.InputError, match="'instability', 'column_use'"):
        ll.plot(found, "other")
