"""Tables in parts and spread searches, on a real cluster of two processes, beside one process."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastloss as ll
from distributed import Client, LocalCluster
from leastloss import _distributed, _limits
from leastloss._classes import condensing
from leastloss._classes.tree import distributed_search
from leastloss._io import parts as parts_module
from leastloss._workflows.held_out import in_parts
from problems import LOSSES, Problem

pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.long]
BINNED = ll.Greedy(bins=255)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Idle workers would otherwise spend the processors on watching themselves.
    quiet = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
    with (
        dask.config.set(quiet),
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
    ):
        yield cluster


@pytest.fixture
def connect(cluster):
    """Until it is called, a test works in one process."""
    clients = []

    def connect():
        clients.append(Client(cluster))
        clients[-1].wait_for_workers(2)
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture(scope="module")
def frame():
    rng, rows = np.random.default_rng(0), 12_000
    a, b = rng.normal(size=(2, rows))
    town = np.sort(rng.choice(["Ayr", "Bath", "Cork", "Derry"], rows))  # Parts lack some.
    signal = a - 2 * b * (town == "Bath") + (town == "Derry")
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "a": a,
            "b": np.where(rng.random(rows) < 0.1, np.nan, b),
            "town": town,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=rows), "D"),
            "amount": signal + rng.standard_t(3, rows),
            "kind": np.array(["x", "y", "z"])[np.digitize(signal + rng.normal(size=rows), [0, 2])],
            "w": rng.integers(4, size=rows),
        }
    )
    frame.loc[:99, ["amount", "kind"]] = None
    return frame


def pieces_of(frame):
    """One is empty, and one has no target in any row."""
    cuts = [0, 100, 100, 2000, 7000, len(frame)]
    return [frame.iloc[start:stop] for start, stop in itertools.pairwise(cuts)]


def divided(frame, load=lambda piece: piece):
    return dd.from_delayed([dask.delayed(load)(one) for one in pieces_of(frame)], frame.iloc[:0])


def roles(target):
    return {"target": target, "features": ["a", "b", "town", "day"], "weights": "w"}


def check_same(model, expected, frame):
    ours, theirs = model.certificate, expected.certificate
    assert (ours.optimal, ours.scope) == (theirs.optimal, theirs.scope)
    assert (ours.objective, ours.lower_bound) == pytest.approx(
        (theirs.objective, theirs.lower_bound), rel=1e-8
    )
    assert model._record.schema == expected._record.schema
    assert model._record.checksum == expected._record.checksum
    assert model.predict(frame).tolist() == pytest.approx(
        expected.predict(frame).tolist(), abs=1e-5
    )
    for name, baseline in expected._record.baselines.items():
        assert model._record.baselines[name].training_loss == pytest.approx(baseline.training_loss)


class Cubed(ll.Loss):
    def costs(self, actual, predicted):
        return np.abs(actual - predicted) ** 3

    def best_constant(self, actual, weights):
        from scipy.optimize import minimize_scalar

        return minimize_scalar(lambda value: weights @ self.costs(actual, value)).x


ON_NUMBERS = ["squared", "absolute", ll.Quantile(0.9), "worst_case"]
ON_CLASSES = ["zero_one", ll.Costs({("z", "x"): 9}), "log"]


@pytest.mark.parametrize(
    ("model_class", "target", "loss"),
    [
        *((ll.Constant(), "amount", loss) for loss in [*ON_NUMBERS, Cubed()]),
        *((ll.Constant(smoothing=2), "kind", loss) for loss in ON_CLASSES),
        *((ll.Linear(), "amount", loss) for loss in ON_NUMBERS),
        (ll.Linear(l1=0.01), "amount", "squared"),
        (ll.Linear(), "kind", "log"),
        (ll.Tree(max_depth=5, min_leaf_rows=20, smoothing=3), "amount", "squared"),
        (ll.Tree(max_leaves=6, splits="multiway"), "kind", "zero_one"),
        (ll.Tree(), "kind", "log"),
    ],
    ids=lambda one: "Cubed" if isinstance(one, Cubed) else str(one)[:22],
)
def test_a_fit_in_parts_is_the_fit_in_memory(model_class, target, loss, frame, connect):
    options = roles(target) | {"model_class": model_class, "loss": loss}
    optimizer = BINNED if isinstance(model_class, ll.Tree) else "auto"
    expected = ll.fit(frame, optimizer=optimizer, **options)
    connect()
    check_same(ll.fit(divided(frame), **options), expected, frame)


@pytest.mark.parametrize("target", ["amount", "kind"])
def test_an_additive_fit_on_workers_is_the_fit_in_memory(target, frame, connect):
    options = roles(target) | {"model_class": ll.Additive(l1=0.05, pairs=1)}
    expected = ll.fit(frame, **options).certificate
    connect()
    found = ll.fit(divided(frame), **options).certificate
    assert (found.objective, found.lower_bound) == pytest.approx(
        (expected.objective, expected.lower_bound)
    )


def test_a_quantile_is_found_though_the_sample_misleads(frame, monkeypatch):
    monkeypatch.setattr(condensing, "_SAMPLE_ROWS", 200)
    heavy = frame.assign(w=np.where(frame["amount"] == frame["amount"].max(), 1e6, 1.0))
    model = ll.fit(divided(heavy), "amount", ll.Constant(), loss="absolute", weights="w")
    assert model.describe()["prediction"] == frame["amount"].max()


@pytest.mark.parametrize("target", ["amount", "kind"])
def test_scores_and_predictions_match(target, frame, connect):
    model = ll.fit(frame, model_class=ll.Linear(), **roles(target))
    options = roles(target) | {"model_class": ll.Tree(max_depth=2), "optimizer": BINNED, "folds": 2}
    options |= {"group": "day"} if target == "kind" else {"time_order": "id"}
    expected = ll.evaluate(model, frame), ll.cross_validate(frame, **options)
    connect()
    parts = divided(frame)

    found = ll.evaluate(model, parts), ll.cross_validate(parts, **options)

    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.rows, ours.confusion) == (theirs.rows, theirs.confusion)
        assert ours.losses == {name: pytest.approx(one) for name, one in theirs.losses.items()}
    assert model.predict(parts).tolist() == model.predict(frame).tolist()
    assert model.flags(parts).tolist() == model.flags(frame).tolist()


def test_folds_of_a_very_large_table_hold_out_each_row_once(frame, monkeypatch):
    monkeypatch.setattr(in_parts, "MOST_ROWS_TO_LIST", 1000)
    result = ll.cross_validate(divided(frame), "kind", ll.Constant(), folds=3, features=["a"])
    counts = {label: sum(row.values()) for label, row in result.confusion.items()}
    assert counts == frame["kind"].value_counts().to_dict()
    with pytest.raises(ll.InputError, match="Groups and a time order"):
        ll.cross_validate(divided(frame), "kind", ll.Constant(), group="day")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_commands_read_a_folder_as_they_would_one_file(suffix, frame, run, tmp_path, monkeypatch):
    monkeypatch.setattr(parts_module, "_CELLS_IN_A_PART", 20_000)
    frame = frame.assign(code=np.where(frame["id"] < 7000, "12", "007"))  # Numbers, in most parts.
    (tmp_path / "in").mkdir()
    for name, piece in [
        ("whole", frame),
        *((f"in/{at}", one) for at, one in enumerate(pieces_of(frame))),
    ]:
        getattr(piece, f"to_{suffix}")(f"{name}.{suffix}", index=False)
    (tmp_path / "in" / "_SUCCESS").touch()
    options = [
        "--target",
        "kind",
        "--optimizer",
        "greedy",
        "--bins",
        50,
        "--cv",
        2,
        "--max-depth",
        2,
        "--json",
    ]
    expected = json.loads(run("fit", f"whole.{suffix}", *options).stdout)

    for table in ("in", f"in/*.{suffix}"):
        found = json.loads(run("fit", table, *options, "-o", "m.json", "--report", "r.html").stdout)
        assert found["model"] == expected["model"]
        assert found["held_out"]["confusion"] == expected["held_out"]["confusion"]

    assert found["model"]["columns"]["code"] == "category"
    assert "id" not in found["model"]["columns"]
    whole = run("predict", "m.json", f"whole.{suffix}").stdout
    assert run("predict", "m.json", "in").stdout == whole
    run("predict", "m.json", "in", "-o", "out")
    written = [getattr(pl, f"read_{suffix}")(path) for path in sorted((tmp_path / "out").iterdir())]
    labels = [label for one in written for label in one["prediction"]]
    assert labels == pl.read_csv(whole.encode())["prediction"].to_list()
    assert "already there" in run("predict", "m.json", "in", "-o", "out", code=2).stderr
    run("verify", "m.json", "in")


def test_folders_named_for_a_value_give_that_column(frame, tmp_path):
    frame.to_parquet(tmp_path, partition_cols=["town"])
    options = roles("amount") | {"model_class": ll.Linear()}
    check_same(ll.fit(tmp_path, **options), ll.fit(frame, **options), frame)


def test_a_command_starts_its_own_workers(frame, tmp_path):
    divided(frame).to_parquet(tmp_path / "in")
    command = [
        "fit",
        "in",
        "--target",
        "amount",
        "--model",
        "linear",
        "--cv",
        "0",
        "--workers",
        "2",
        "--json",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "leastloss", *command], cwd=tmp_path, capture_output=True, check=True
    )
    expected = ll.fit(frame, "amount", ll.Linear()).certificate
    assert json.loads(done.stdout)["certificate"]["loss"] == pytest.approx(expected.loss)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_spread_search_proves_the_same_tree(loss, connect, monkeypatch):
    problems = [Problem.random(seed, loss, rows=60, max_depth=3 + seed % 2) for seed in range(4)]
    expected = [problem.fit() for problem in problems]
    monkeypatch.setattr(distributed_search, "ALONE_SECONDS", 0)
    sent, run = [], _distributed.Cluster.run
    monkeypatch.setattr(_distributed.Cluster, "run", lambda *given: sent.append(1) or run(*given))
    connect()
    for problem, one in zip(problems, expected, strict=True):
        model = problem.fit()
        assert (model.describe(), model.certificate.optimal) == (one.describe(), True)
    assert sent


def hard_table(rows=300):
    rng = np.random.default_rng(1)
    return {f"x{at}": rng.random(rows) for at in range(5)} | {"y": rng.integers(2, size=rows)}


def test_a_stopped_spread_search_has_a_true_bound_and_frees_the_workers(connect, monkeypatch):
    monkeypatch.setattr(distributed_search, "ALONE_SECONDS", 0)
    client = connect()
    model = ll.fit(hard_table(2000), "y", ll.Tree(max_depth=5), time_limit=3)
    assert model.certificate.stopped_by == "time_limit"
    assert model.certificate.lower_bound < model.certificate.loss
    for worker in client.nthreads():
        assert client.submit(abs, -1, workers=[worker], pure=False).result(timeout=60) == 1


def test_the_shortest_call_on_a_dask_frame(connect):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, size=(3, 900)).round(2)
    y = 4 * np.abs(x[0]) + 3 * (x[1] > 0) * x[2] + rng.normal(size=900)
    table = pl.DataFrame({"a": x[0], "b": x[1], "c": x[2], "y": y}).to_pandas()
    connect()
    model = ll.fit(divided(table), "y")
    assert model.held_out.loss < 1.25
    assert np.mean((y - model.predict(table)) ** 2) < 1.1


def test_folds_and_candidates_spread(penguins, connect):
    options = {
        "candidates": [ll.Constant(), ll.Tree(max_depth=1), ll.Tree(max_depth=2)],
        "optimizer": "exact",
    }
    expected = ll.select(penguins, "species", **options)
    client = connect()
    before = client.run(lambda dask_worker: dask_worker.state.executed_count)
    selection = ll.select(penguins, "species", **options)
    assert selection.candidates == expected.candidates
    assert selection.held_out.describe() == expected.held_out.describe()
    after = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert all(after[worker] > count for worker, count in before.items())


@pytest.mark.parametrize("model_class", [ll.Linear(), ll.Tree()], ids=["linear", "tree"])
@pytest.mark.exhaustive
def test_a_worker_killed_in_a_pass_changes_nothing(model_class, frame, connect, tmp_path):
    def load(piece):
        with (tmp_path / "reads").open("a") as log:
            log.write(".")
            log.flush()
            if log.tell() == 18:
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return piece

    options = roles("kind") | {"model_class": model_class}
    connect()
    expected = ll.fit(divided(frame), **options)
    model = ll.fit(divided(frame, load), **options)
    assert (tmp_path / "killed").exists()
    assert (model.describe(), model.certificate) == (expected.describe(), expected.certificate)


def test_a_worker_killed_in_a_search_changes_nothing(connect, monkeypatch):
    expected = ll.fit(hard_table(), "y", optimizer="exact")
    workers = connect().run(os.getpid)
    calls, run = [], _distributed.Cluster.run

    def killing(*given):
        calls.append(1)
        if len(calls) >= 8 and len(workers) == 2:
            os.kill(workers.popitem()[1], signal.SIGKILL)
            time.sleep(0.1)
        return run(*given)

    monkeypatch.setattr(distributed_search, "ALONE_SECONDS", 0)
    monkeypatch.setattr(_distributed.Cluster, "run", killing)
    model = ll.fit(hard_table(), "y", optimizer="exact")
    assert len(workers) == 1
    assert (model.describe(), model.certificate) == (expected.describe(), expected.certificate)


def test_an_unreachable_scheduler_is_named(run, penguins, monkeypatch):
    monkeypatch.setattr("leastloss._cli.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:  # Bound, so that it is no one else's, but not listening.
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        result = run("fit", penguins, "--target", "sex", "--scheduler", address, code=2)
    assert f"Cannot reach the scheduler '{address}'" in result.stderr


def test_a_damaged_part_is_named(frame, connect, tmp_path):
    divided(frame).to_parquet(tmp_path)
    lazy, path = dd.read_parquet(tmp_path), tmp_path / "part.3.parquet"
    whole = path.read_bytes()
    connect()
    for damaged in (whole[:-30], whole[:4] + bytes(3000) + whole[3004:]):
        path.write_bytes(damaged)
        with pytest.raises(ll.InputError, match=r"part\.3\.parquet.* damaged"):
            ll.fit(tmp_path, "amount", ll.Linear())
    with pytest.raises(ll.InputError, match="cannot read partition 3"):
        ll.fit(lazy, "amount", ll.Linear())


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("x,y\n5,1\noops,2\n", r"'oops' \(line 3 of b\.csv\)"),
        ("x,y,z\n5,1,0\n", "only one of a.csv and b.csv has 'z'"),
        ("x,y\n5,1\n1,2,3\n4,4\n", r"Line 3 of b\.csv has 3 cells"),
    ],
)
def test_a_fault_in_a_file_is_named(second, message, tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n" + "".join(f"{at},{at}\n" for at in range(30)))
    (tmp_path / "b.csv").write_text(second)
    with pytest.raises(ll.InputError, match=message):
        ll.fit(tmp_path, "y", ll.Linear())


@pytest.mark.parametrize(
    "options",
    [
        {"model_class": ll.Lookup()},
        {"optimizer": "local"},
        {"model_class": ll.Tree(), "loss": "absolute"},
        {"model_class": ll.Linear(), "loss": "zero_one"},
    ],
)
def test_other_pairs_are_refused(options, frame):
    with pytest.raises(ll.InputError, match="cannot be fitted to a table in parts"):
        ll.fit(divided(frame), "w", **options)


def test_an_exact_tree_gathers_the_parts_within_a_limit(frame, monkeypatch):
    options = roles("kind") | {"model_class": ll.Tree(max_depth=2), "optimizer": "exact"}
    assert ll.fit(divided(frame), **options).describe() == ll.fit(frame, **options).describe()
    monkeypatch.setattr(_limits, "MAX_GATHERED_CELLS", 1000)
    with pytest.raises(ll.InputError, match="whole table in memory"):
        ll.fit(divided(frame), **options)


def test_the_plain_path_never_imports_dask(penguins):
    script = (
        f"import sys, leastloss as ll; ll.select({str(penguins)!r}, 'sex', "
        "[ll.Tree(max_depth=1)]); print('dask' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"False"


def test_an_adaptive_cluster_scales_up_from_no_workers(tmp_path):
    from distributed import Client, LocalCluster

    pl.DataFrame({"x": [1.0, 2, 3], "y": [2.0, 4, 6]}).write_parquet(tmp_path / "0.parquet")
    with (
        LocalCluster(n_workers=0, processes=False, dashboard_address=None) as cluster,
        Client(cluster),
    ):
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1000)
        assert ll.fit(tmp_path, "y", ll.Linear()).predict({"x": 5}) == pytest.approx(10)


def test_notes_and_errors_from_workers_keep_their_parts(connect, tmp_path):
    cells = pd.DataFrame({"x": ["1", "2", "--", "4"] * 10, "y": [1.0, 2.0, 3.0, None] * 10})
    table = dd.from_pandas(cells, npartitions=2)
    connect()
    model = ll.fit(table, "y", ll.Linear())
    results = [model.notes, ll.evaluate(model, table).notes]
    results.append(ll.write_predictions(model, table, tmp_path / "scored"))
    with pytest.raises(ll.InputError) as caught:
        ll.evaluate(model, dd.from_pandas(cells.replace("--", "few 3"), npartitions=2))
    for notes in results:
        assert ("placeholders", ("x",)) in {(one.code, one.columns) for one in notes}
    assert "missing" in {getattr(one, "name", "") for one in caught.value.args[0]._parts}
