"""The conformance checks, for every entry in the tables of classes and losses."""

import pytest

from conformance import CHECKS, CUTOFF_CHECKS, Case, example_of, serves
from leastloss._classes.table import MODEL_CLASSES
from leastloss._losses.table import LOSSES

PAIRS = [
    (kind, loss)
    for kind in MODEL_CLASSES
    for loss in LOSSES
    if loss != "cox"  # It takes another kind of target, and `tests/survival` has its checks.
    and serves(MODEL_CLASSES[kind], LOSSES[loss])
]

# Gamma and quantile loss run the same code as Tweedie and absolute loss.
MARKS = {"log": (), "squared": ()} | dict.fromkeys(("gamma", "quantile"), pytest.mark.exhaustive)
CASES = [
    pytest.param(kind, loss, check, marks=MARKS.get(loss, pytest.mark.long))
    for kind, loss in PAIRS
    for check in CHECKS | CUTOFF_CHECKS
    if check not in CUTOFF_CHECKS or loss == "log"
]


@pytest.mark.parametrize(("kind", "loss", "check"), CASES)
def test_conformance(kind, loss, check, tmp_path):
    (CHECKS | CUTOFF_CHECKS)[check](Case(example_of(kind, LOSSES[loss]), LOSSES[loss], tmp_path))
