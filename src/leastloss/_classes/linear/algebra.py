"""Linear algebra that works alike on dense and sparse matrices."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from leastloss import _native
from leastloss._arrays import Floats, Ints

Matrix = Any  # A NumPy array or a SciPy sparse array.
CheckTime = Callable[[], None]  # Raises `OutOfTime`.
STEP_OPERATIONS = 4e9  # The multiplications allowed between two checks of the time limit.
# Our kernel for X'WX beats BLAS up to this many columns, from this many rows.
NARROW, _LONG = 48, 1024


class MixedMatrix(sparse.csr_array):
    """A sparse matrix that also holds its full columns densely, which makes X'WX much faster."""

    # The full columns, the other columns, and the order that puts them all back in their places.
    # SciPy's operations make new matrices of this class, which have none.
    split: tuple[Floats, Matrix, Ints] | None = None


class ScaledColumns:
    """A dense matrix whose columns are (values - centre) * factor, worked out as they are read.

    It needs no copy of the values. It serves only for products with vectors and `weighted_gram`.
    """

    __array_ufunc__ = None  # So that NumPy leaves `vector @ self` to this class.

    def __init__(self, values: Sequence[Floats], centres: Floats, factors: Floats) -> None:
        self.shape = len(values[0]), len(values)
        self._own = _native.ScaledColumns(values, centres, factors, _native.instruction_sets()[0])

    def __matmul__(self, coefficients: Floats) -> Floats:
        scores = np.zeros(self.shape[0])
        self._own.add_scores(coefficients, scores)
        return scores

    def __rmatmul__(self, amounts: Floats) -> Floats:
        sums = np.empty(self.shape[1])
        self._own.sums(amounts, sums)
        return sums

    def gram(self, weights: Floats | None) -> Floats:
        gram = np.empty((self.shape[1],) * 2)
        self._own.gram(None if weights is None else np.sqrt(weights), gram.ravel())
        return gram


def dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def weighted_gram(x: Matrix, weights: Floats | None) -> Matrix:
    """X'WX. The weights of a sparse matrix may have either sign."""
    if isinstance(x, ScaledColumns):
        return x.gram(weights)
    if isinstance(x, MixedMatrix) and x.split is not None:
        full, rest, order = x.split
        weights = np.ones(len(full)) if weights is None else weights
        weighted = sparse.csr_array(
            (rest.data * np.repeat(weights, np.diff(rest.indptr)), rest.indices, rest.indptr),
            rest.shape,
        )
        crossed = sparse.csr_array(np.array([weighted.T @ one for one in full.T]))
        own = sparse.csr_array(full.T @ (full * weights[:, None]))
        blocks: Any = [[own, crossed], [crossed.T, rest.T @ weighted]]
        return submatrix(sparse.block_array(blocks, format="csr"), order)
    if not isinstance(x, np.ndarray):
        return x.T @ (x if weights is None else x.multiply(weights[:, None]).tocsr())
    rows, width = x.shape
    if 0 < width <= NARROW and rows >= _LONG and x.flags.f_contiguous:
        return ScaledColumns(list(x.T), np.zeros(width), np.ones(width)).gram(weights)
    if weights is not None:
        x = x * np.sqrt(weights)[:, None]
    return x.T @ x


def gram_in_steps(x: Matrix, weights: Floats, check_time: CheckTime) -> Matrix:
    """X'WX, computed in blocks of rows so that the time limit is checked between them."""
    step = max(int(STEP_OPERATIONS / max(x.shape[1], 1) ** 2), 256)
    if sparse.issparse(x) or len(weights) <= step:
        return weighted_gram(x, weights)
    gram = np.zeros((x.shape[1], x.shape[1]))
    for start in range(0, len(weights), step):
        check_time()
        gram += weighted_gram(x[start : start + step], weights[start : start + step])
    return gram


def plus_diagonal(matrix: Matrix, diagonal: Floats) -> Matrix:
    if not isinstance(matrix, np.ndarray):
        return matrix + sparse.diags_array(diagonal)
    total = matrix.copy()
    total[np.diag_indices(len(diagonal))] += diagonal
    return total


def scaled(matrix: Matrix, factors: Floats) -> Matrix:
    """The matrix with both its rows and its columns multiplied by `factors`."""
    if not isinstance(matrix, np.ndarray):
        return sparse.diags_array(factors) @ matrix @ sparse.diags_array(factors)
    result = matrix * factors
    result *= factors[:, None]
    return result


def submatrix(matrix: Matrix, places: Ints) -> Matrix:
    """The square submatrix of the rows and columns at `places`."""
    return (matrix if isinstance(matrix, np.ndarray) else matrix.tocsr())[places][:, places]
