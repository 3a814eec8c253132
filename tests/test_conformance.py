"""The conformance checks, for every entry in the tables of classes and losses."""

import pytest

from conformance import CHECKS, Case, serves
from leastloss._classes.table import MODEL_CLASSES
from leastloss._losses.table import LOSSES

PAIRS = [
    (kind, loss)
    for kind in MODEL_CLASSES
    for loss in LOSSES
    if serves(MODEL_CLASSES[kind], LOSSES[loss])
]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(("kind", "loss"), PAIRS)
def test_conformance(kind, loss, check, tmp_path):
    CHECKS[check](Case(MODEL_CLASSES[kind](), LOSSES[loss], tmp_path))
