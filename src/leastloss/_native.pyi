from collections.abc import Callable, Sequence
from enum import Enum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Codes: TypeAlias = Sequence[NDArray[np.uint16]]
_Rows: TypeAlias = NDArray[np.uint32]
_Plan: TypeAlias = tuple[int, int | bytes, list[_Plan]] | None
_Poll: TypeAlias = Callable[[float, float], bool] | None
# The column (-1 at a leaf), threshold, and next nodes: by branch or level, missing, and other.
_Test: TypeAlias = tuple[int, float | None, Sequence[int], int, int]

MAX_SUBSET_LEVELS: int
MOST_SEARCHED_LEVELS: int
ANY_LEAVES: int

class Kind(Enum):
    ORDERED = 0
    MISSING_FIRST = 1
    SUBSETS = 2
    MULTIWAY = 3
    MANY_SUBSETS = 4
    LEVEL_ORDER = 5

class Coverage(Enum):
    LEVEL_ORDERS = 0
    LAST_TESTS = 1
    EVERY_SUBSET = 2

class Allowance:
    def __init__(self, seconds: float, work: float) -> None: ...
    @property
    def work(self) -> float:
        """The units of work that remain."""

class Table:
    def __init__(
        self,
        ranks: Sequence[_Rows],
        kinds: Sequence[Kind],
        levels: Sequence[int],
        weights: _Floats,
        counts: _Floats,
    ) -> None: ...

class Loss: ...

class Search:
    def __init__(
        self,
        table: Table,
        loss: Loss,
        penalty: float,
        tie: float,
        min_rows: float,
        caps: _Floats | None,
        group_rows: _Rows,
        group_ends: _Rows,
        instruction_set: str,
        coverage: Coverage,
        cache_bytes: int,
        without: Sequence[str] = (),  # Names of shortcuts to switch off.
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
        are_busy: bool,
        allowance: Allowance,
        poll: _Poll,
        senders: int,
        send: Callable[[object], object] | None,
    ) -> tuple[_Plan, float, int, float, int, bool]:
        """The plan, its cost and leaves, a lower bound, the depth proved, and whether it ended.

        With `send`, that many threads pass it batches of root tests to solve elsewhere.
        """

    def pair_work(self) -> float:
        """The work of filling the table of pairs, or infinity if depth 3 would not use one."""

    def solve_remote_trials(self, remote_trials: object, seconds: float, poll: _Poll) -> object:
        """Solves a batch of root tests, and gives the reply for `send`; or None if stopped."""

class Questions:
    """Rows in bins, and yes/no questions: a column, an answer by bin, and any fixed sign."""

    def __init__(
        self,
        bins: _Codes,
        events: _Floats,
        others: _Floats,
        questions: Sequence[tuple[int, Sequence[int], int]],
        /,
    ) -> None: ...
    def extensions(
        self, items: Sequence[int], first: int, ceiling: float, allowance: Allowance, poll: _Poll, /
    ) -> list[tuple[float, float, int]] | None:
        """For each added question: the unrounded loss, a lower bound, and its index.

        It lists those from `first` on whose bound is below the ceiling, or is None if stopped.
        """

    def best_points(
        self,
        items: Sequence[int],
        most_points: int,
        ceiling: float,
        most_nodes: int,
        allowance: Allowance,
        poll: _Poll,
        /,
    ) -> tuple[float | None, float, list[int], list[float]]:
        """The best whole points: a lower bound, the loss, the points, and intercept and slope.

        The bound is None if it was stopped. The points are empty if none beat the ceiling.
        """

    def bound_for_all(self, allowance: Allowance, poll: _Poll, /) -> float: ...

def grow(
    table: Table,
    impurity: Loss,
    depth: int,
    leaves: int,
    tie: float,
    min_rows: float,
    seconds: float,
    poll: _Poll,
    screens: bool = True,  # If false, every loss takes the general grower.
) -> tuple[_Plan, bool]: ...
def rank_values(values: _Floats, ranks: _Rows) -> int:
    """Fills the dense ranks, with NaN last, and returns their number."""

def sum_bars(
    values: _Floats,
    weights: _Floats,
    classes: NDArray[np.integer] | None,
    most_classes: int,
    bars: int,
    start: float,
    span: float | None,
) -> list[list[float]]:
    """By class, the weights in equal bars. `start` and `span` measure the values' halves."""

def gains(table: Table, impurity: Loss, min_rows: float, /) -> list[float]: ...
def route(
    columns: Sequence[_Floats], tests: Sequence[_Test], ends: NDArray[np.int32], /
) -> None: ...
def find_bins(values: _Floats, edges: _Floats, bins: NDArray[np.uint16], /) -> None: ...
def tally_bins(
    bins: NDArray[np.uint16], slots: NDArray[np.int32], amounts: _Floats, sums: _Floats, /
) -> None:
    """Adds each row's amounts to `sums[slot, bin]`. Rows with a negative slot are skipped."""

def add_shape(
    codes: NDArray[np.uint16], values: _Floats, spans: _Floats, shape: _Floats, scores: _Floats, /
) -> None:
    """Adds a shape to each row's score. With no `spans`, it has one number for each bin."""

def sum_by_bin(
    codes: NDArray[np.uint16], values: _Floats, spans: _Floats, amounts: _Floats, sums: _Floats, /
) -> None:
    """The transpose of `add_shape`."""

def minimize_lasso(
    hessian: _Floats,
    gradient: _Floats,
    penalties: _Floats,
    signs: _Floats,
    tolerance: float,
    seconds: float,
    x: _Floats,
    /,
) -> None:
    """Moves `x` to the minimum of the penalized quadratic that has this gradient at `x`."""

# The features; then each rule's number of factors, and each factor as native/python/rules.cpp says.
_Rules = tuple[Sequence[_Floats], _Floats]
_Singles = NDArray[np.float32]

def add_rules(rules: _Rules, coefficients: _Floats, scores: _Floats, /) -> None:
    """Adds each rule, times its coefficient, to the rows' scores."""

def sum_by_rule(rules: _Rules, amounts: _Floats, sums: _Floats, /) -> None:
    """The transpose of `add_rules`."""

def rule_moments(rules: _Rules, weights: _Floats, counts: _Floats, sums: _Floats, /) -> None:
    """Adds up each rule's weighted values and squares, and the counts where it is not 0."""

def hinge_reaches(rules: _Rules, rows: int, reaches: _Floats, /) -> None:
    """For each rule's first two factors, if hinges: their furthest values where it is not 0.

    A falling hinge's value is negated, so the furthest is always the maximum.
    """

def rule_values(rules: _Rules, means: _Floats, deviations: _Floats, values: _Singles, /) -> None:
    """Writes the standardized values, by rule and then by row."""

def dot_products(ones: _Singles, others: _Singles, length: int, result: _Singles, /) -> None:
    """Adds the dot product of each line of `ones` with each line of `others`."""

def add_lines(lines: _Singles, coefficients: _Floats, total: _Singles, /) -> None:
    """Adds each line, times its coefficient."""

def descend_lasso(
    hessian: _Singles,
    gradient: _Singles,
    penalties: _Floats,
    signs: _Floats,
    tolerance: float,
    most_sweeps: int,
    x: _Floats,
    /,
) -> None:
    """Like `minimize_lasso`, but approximate, by coordinate descent."""

class RuleScanner:
    """A table's bins, in which to look for the factors that best extend parent rules."""

    def __init__(
        self,
        columns: Sequence[tuple[int, int, bool]],
        codes: NDArray[np.uint16],
        positions: _Floats,
        shares: _Singles,
        least_share: float,
        most_levels: int,
        /,
    ) -> None: ...
    def scan(
        self,
        gradients: _Singles,
        curvatures: _Singles,
        directions: Sequence[int],
        values: _Singles,
        kinds: NDArray[np.uint8],
        signs: Sequence[int],
        prices: Sequence[float],
        most: int,
        /,
    ) -> list[tuple[float, int, int, int, list[int]]]:
        """The gain, parent, column, kind and bins of each parent's best extensions."""

def best_cuts(
    table: Table,
    impurity: Loss,
    ranks: _Rows,
    ends: _Rows,
    kind: Kind,
    tie: float,
    min_rows: float,
    leaves: int,
    /,
) -> list[tuple[float, int | bytes] | None]:
    """For each stretch of rows, sorted by rank: the gain and key of its best test."""

class ScaledColumns:
    """A matrix whose columns are (values - centre) * factor."""

    def __init__(
        self,
        values: Sequence[_Floats],
        centres: _Floats,
        factors: _Floats,
        instruction_set: str,
        /,
    ) -> None: ...
    def add_scores(self, coefficients: _Floats, scores: _Floats, /) -> None: ...
    def sums(self, amounts: _Floats, result: _Floats, /) -> None: ...
    def gram(self, roots_of_weights: _Floats | None, result: _Floats, /) -> None: ...

def checksum(columns: Sequence[NDArray[np.uint64]], /) -> int: ...
def instruction_sets() -> list[str]: ...
def mistakes(table: Table, codes: _Codes, classes: Sequence[int], /) -> Loss: ...
def costs(
    table: Table, codes: _Codes, classes: Sequence[int], matrices: Sequence[_Floats], /
) -> Loss: ...
def entropy(table: Table, codes: _Codes, classes: Sequence[int], smoothing: float, /) -> Loss: ...
def careful_entropy(
    table: Table, codes: _Codes, classes: Sequence[int], smoothing: float, /
) -> Loss: ...
def squared(table: Table, values: Sequence[_Floats], smoothing: Sequence[float], /) -> Loss: ...
def careful_squared(
    table: Table, values: Sequence[_Floats], smoothing: Sequence[float], /
) -> Loss: ...
def deviance(
    table: Table,
    rates: Sequence[_Floats],
    units: Sequence[_Floats],
    degree: float,
    smoothing: Sequence[float],
) -> Loss: ...
def careful_deviance(
    table: Table,
    rates: Sequence[_Floats],
    units: Sequence[_Floats],
    degree: float,
    smoothing: Sequence[float],
) -> Loss: ...
def pinball(
    table: Table, values: Sequence[_Floats], under: float, over: float, careful: bool, /
) -> Loss: ...
def within(table: Table, values: Sequence[_Floats], width: float, /) -> Loss: ...
def callback(cost: Callable[[bytes], float], /) -> Loss: ...
