"""Rows that are related, such as those of one patient."""

import numpy as np

from leastloss._arrays import Ints
from leastloss._io.table import Table
from leastloss._schema.inference import infer


def groups_in(table: Table, name: str) -> Ints:
    """The number of each row's group. A row with no group is related to no other."""
    codes = infer(table, table.find(name), "categorical")[1]
    return np.unique(codes, return_inverse=True, equal_nan=False)[1]
