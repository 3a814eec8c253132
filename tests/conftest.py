import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_data():
    if "LEASTLOSS_DATA" not in os.environ:
        pytest.skip("LEASTLOSS_DATA does not name the folder of reference data")
    return Path(os.environ["LEASTLOSS_DATA"])


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parent.parent / "examples"


@pytest.fixture(scope="session")
def penguins(examples):
    return examples / "penguins.csv"
