from collections.abc import Callable, Sequence
from enum import Enum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Codes: TypeAlias = Sequence[NDArray[np.uint16]]
_Rows: TypeAlias = NDArray[np.uint32]
_Plan: TypeAlias = tuple[int, int, list[_Plan]] | None
_Poll: TypeAlias = Callable[[float, float], bool] | None

MAX_SUBSET_LEVELS: int
ANY_LEAVES: int

class Kind(Enum):
    ORDERED = 0
    MISSING_FIRST = 1
    SUBSETS = 2
    MULTIWAY = 3

class Table:
    def __init__(
        self, ranks: Sequence[_Rows], kinds: Sequence[Kind], levels: Sequence[int], weights: _Floats
    ) -> None: ...

class Loss: ...

class Search:
    def __init__(
        self,
        table: Table,
        loss: Loss,
        penalty: float,
        tie: float,
        min_weight: float,
        caps: _Floats | None,
        group_rows: _Rows,
        group_ends: _Rows,
        instruction_set: str,
        without: Sequence[str],
        cache_bytes: int,
    ) -> None: ...
    def run(
        self,
        starts: list[_Plan],
        depth: int,
        leaves: int,
        reach: int,
        prove: bool,
        ceiling: float | None,
        threads: int,
        seconds: float,
        poll: _Poll,
    ) -> tuple[_Plan, float, int, float, int, bool]:
        """The plan, its cost and leaves, a lower bound, the depth proved, and whether it ended."""

def grow(
    table: Table,
    impurity: Loss,
    depth: int,
    leaves: int,
    tie: float,
    min_weight: float,
    seconds: float,
    poll: _Poll,
) -> tuple[_Plan, bool]: ...
def gains(table: Table, impurity: Loss, min_weight: float, /) -> list[float]: ...
def instruction_sets() -> list[str]: ...
def mistakes(table: Table, codes: _Codes, classes: Sequence[int], /) -> Loss: ...
def costs(
    table: Table, codes: _Codes, classes: Sequence[int], matrices: Sequence[_Floats], /
) -> Loss: ...
def entropy(table: Table, codes: _Codes, classes: Sequence[int], smoothing: float, /) -> Loss: ...
def squared(table: Table, values: Sequence[_Floats], smoothing: Sequence[float], /) -> Loss: ...
def careful_squared(
    table: Table, values: Sequence[_Floats], smoothing: Sequence[float], /
) -> Loss: ...
def pinball(table: Table, values: Sequence[_Floats], under: float, over: float, /) -> Loss: ...
def within(table: Table, values: Sequence[_Floats], width: float, /) -> Loss: ...
def callback(cost: Callable[[bytes], float], /) -> Loss: ...
