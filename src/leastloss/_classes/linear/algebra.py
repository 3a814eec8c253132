"""Linear algebra that works alike on dense and sparse matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse

from leastloss._arrays import Floats

Matrix = Any  # A NumPy array or a SciPy sparse array.
Solve = Callable[[Floats], Floats]
EPSILON = 2.0**-52


def dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def weighted_gram(x: Matrix, weights: Floats | None) -> Matrix:
    """X'WX. The weights of a sparse matrix may have either sign."""
    if not isinstance(x, np.ndarray):
        return x.T @ (x if weights is None else x.multiply(weights[:, None]).tocsr())
    if weights is not None:
        x = x * np.sqrt(weights)[:, None]
    return x.T @ x


def plus_diagonal(matrix: Matrix, diagonal: Floats) -> Matrix:
    return matrix + (sparse.diags_array(diagonal) if sparse.issparse(matrix) else np.diag(diagonal))


def scaled(matrix: Matrix, factors: Floats) -> Matrix:
    """Rows and columns alike."""
    if not isinstance(matrix, np.ndarray):
        return sparse.diags_array(factors) @ matrix @ sparse.diags_array(factors)
    return matrix * factors * factors[:, None]


def sparse_factors(matrix: Matrix) -> Any:
    from scipy.sparse.linalg import splu

    return splu(
        sparse.csc_array(matrix),
        permc_spec="COLAMD",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )


def solver_for(matrix: Matrix) -> Solve:
    """For a positive semi-definite matrix. Directions that it does not determine barely move."""
    size = matrix.shape[0]
    if size == 0:
        return lambda right: right
    diagonal = matrix.diagonal()
    factors = 1 / np.sqrt(np.where(diagonal > 1e-280, diagonal, 1.0))
    unit = scaled(matrix, factors)
    jitter = np.where(diagonal > 1e-280, 4 * EPSILON, 1.0)
    while True:
        try:
            if sparse.issparse(matrix):
                solve = sparse_factors(plus_diagonal(unit, 16 * jitter)).solve
            else:
                lower = linalg.cho_factor(plus_diagonal(unit, jitter), check_finite=False)
                solve = lambda right: linalg.cho_solve(lower, right, check_finite=False)  # noqa: E731, B023
            return lambda right: (solve((right.T * factors).T).T * factors).T
        except (linalg.LinAlgError, RuntimeError):
            if jitter.min() > 1:
                raise
            jitter *= 32


def variances(to_user: Matrix, solve: Solve) -> Floats:
    """The diagonal of T M^-1 T', a few rows at a time."""
    parts = []
    for start in range(0, to_user.shape[0], 256):
        rows = dense(to_user[start : start + 256])
        parts.append((rows.T * solve(rows.T)).sum(axis=0))
    return np.concatenate(parts)
