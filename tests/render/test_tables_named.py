"""A report on a new table opens with that table's figures, and every figure names its table."""

import html
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

import leastloss as ll

FIT = ["fit", "old.csv", "--target", "y", "--model", "linear"]


def drawn(seed, mean, slope):
    rng = np.random.default_rng(seed)
    x = rng.normal(mean, size=1200)
    return pl.DataFrame({"x": x, "y": rng.random(1200) < special.expit(slope * x - 1)})


OLD, NEW = drawn(0, 0, 0.85), drawn(1, 1, 0.3)
NEW_AUC = f"{roc_auc_score(NEW['y'], NEW['x']):.3f}"


@pytest.fixture
def old_auc(run):
    OLD.write_csv("old.csv")
    NEW.write_csv("new.csv")
    run(*FIT, "-o", "m.json")
    return f"{ll.load('m.json').held_out.metrics['auc']:.3f}"


def texts(tag):
    page = Path("p.html").read_text("utf-8")
    return list(map(html.unescape, re.findall(f"<{tag}>(.*?)</", page, re.DOTALL)))


def sentences():
    return re.split(r"(?<=\.) (?=[A-Z])", texts('p class="opening"')[0])


@pytest.mark.parametrize(
    "command", [["evaluate", "m.json", "new.csv"], [*FIT, "--test", "new.csv"]]
)
@pytest.mark.long
def test_the_new_table_leads(run, old_auc, command):
    printed = " ".join(run(*command, "--report", "p.html").stdout.split())
    opening = sentences()
    assert NEW_AUC in opening[1] and "new.csv" in opening[1]
    assert "new.csv differ much from the training rows, in x" in opening[3]
    (comparison,) = (one for one in opening if old_auc in one)
    assert "training table" in comparison and "new.csv" not in comparison
    assert "new.csv" in opening[-1] and "cross-validation" not in opening[-1]

    page = Path("p.html").read_text("utf-8").partition("<h2>Evidence")[2].partition("<h2>")[0]
    labels = re.findall("<(?:h3|h4|figcaption)>(.*?)</", page)
    assert "new.csv" in labels[0]
    assert all(("new.csv" in one) != ("training table" in one) for one in labels)

    assert "n new.csv, 1,200 rows" in printed and "new.csv differ much" in printed
    found = json.loads(run(*command, "--json").stdout)
    assert found.get("test", found)["table"] == "new.csv"
    if "test" in found:
        assert found["held_out"]["table"] == "the training table"
        assert "1,200 rows of the training table:" in printed


def test_a_frame_with_no_target_leads_with_its_drift(old_auc):
    ll.report(ll.load("m.json"), "p.html", table=NEW.drop("y"))
    opening = sentences()
    assert "no target in the new table" in opening[1] and "differ much" in opening[2]
    assert old_auc in opening[4] and "training table" in opening[4]


def test_the_training_table_is_no_test(old_auc):
    ll.report(ll.load("m.json"), "p.html", table=OLD, by="x")
    assert old_auc in sentences()[1] and "Drift" not in Path("p.html").read_text("utf-8")
