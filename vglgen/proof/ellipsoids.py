"""Ellipsoids `{L ξ : |ξ| ≤ 1}`, as expressions. A matrix is a list of rows."""

from collections.abc import Sequence

from vglgen.compiler.numbers import Number
from vglgen.proof.algebra import Algebra, Real
from vglgen.proof.forms import TINY

Matrix = Sequence[Sequence[Number]]
# Forming and factorising `L Lᵀ` errs in entry (i, j) by a few roundings per row and per part, each
# of the size of `√(Qii Qjj)`. This much more on the diagonal outweighs that for 1,000 rows.
_INFLATION = 1 + 1e-9


def enclosing_sum(algebra: Algebra, parts: Sequence[Matrix], metric: Matrix) -> Matrix:
    """A lower triangular `L` round the Minkowski sum of ellipsoids, each given by its columns.

    Any positive weights are sound. These give the least trace in the `metric`.
    """
    size = len(metric)
    weights = [
        algebra.norm(v for column in part for v in times(algebra, metric, column)) + TINY
        for part in parts
    ]
    factors = [algebra.sum(weights) / weight for weight in weights]
    factor: list[list[Number]] = []
    for i in range(size):
        factor.append([algebra.number(0)] * size)
        for j in range(i + 1):
            entry = algebra.sum(
                scale * algebra.sum(column[i] * column[j] for column in part)
                for scale, part in zip(factors, parts, strict=True)
            )
            known = algebra.sum(factor[i][k] * factor[j][k] for k in range(j))
            if i == j:
                factor[i][i] = (entry * _INFLATION + TINY**2 - known).call("sqrt")
            else:
                factor[i][j] = (entry - known) / factor[j][j]
    return factor


def times(algebra: Algebra, matrix: Matrix, vector: Sequence[Number]) -> list[Number]:
    return [algebra.sum(a * b for a, b in zip(row, vector, strict=True)) for row in matrix]


def transposed(matrix: Matrix) -> list[list[Number]]:
    return [list(column) for column in zip(*matrix, strict=True)]


def rows(entries: list[Number], count: int) -> list[list[Number]]:
    width = len(entries) // count
    return [entries[i * width : (i + 1) * width] for i in range(count)]


def lower(algebra: Algebra, entries: list[Number], size: int) -> Matrix:
    """What lies above the diagonal is known to be zero, and so costs nothing."""
    zero = algebra.number(0)
    return [row[: i + 1] + [zero] * (size - 1 - i) for i, row in enumerate(rows(entries, size))]


def diagonal(algebra: Algebra, entries: Sequence[Real]) -> list[list[Number]]:
    count = len(entries)
    return [
        [algebra.number(v if i == j else 0) for j in range(count)] for i, v in enumerate(entries)
    ]
