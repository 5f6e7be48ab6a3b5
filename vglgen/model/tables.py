"""Lookup tables, as expressions that become constant arrays in C."""

from typing import Any

import casadi as ca
import numpy as np

from vglgen.compiler.symbolic import column, gather
from vglgen.errors import InputError
from vglgen.limits import whole_number
from vglgen.model.arguments import expression, numbers


def table(grid: Any, values: Any, at: Any) -> ca.SX:
    """Linear lookup in one or two dimensions, held flat outside the grid.

    In one dimension, `grid` and `values` are sequences of one length and `at` is an expression
    (a vector is looked up element by element). In two, `grid` is a pair of sequences, `at` a pair
    of expressions, and `values[i][j]` belongs to `(grid[0][i], grid[1][j])`.
    """
    nested = (
        isinstance(grid, list | tuple | np.ndarray) and len(grid) in (1, 2) and np.ndim(grid[0])
    )
    axes = [numbers(axis, np.size(axis), "A table's grid") for axis in (grid if nested else [grid])]
    shape = tuple(len(axis) for axis in axes)
    whole_number(int(np.prod(shape)), "table entries", what="The number of table entries")
    if any(len(axis) < 2 or (np.diff(axis) <= 0).any() for axis in axes):
        raise InputError("A table's grid must have at least two points, in increasing order.")
    if np.squeeze(values).shape != shape:
        raise InputError(
            f"A table's values have shape {np.shape(values)}, but its grid has shape {shape}."
        )
    entries = numbers(values, np.size(values), "A table's values").tolist()
    points = expression(at, 2 if len(axes) == 2 else None, "A table's lookup point").nonzeros()

    def along(first: ca.SX, fraction: ca.SX) -> ca.SX:
        low = gather(entries, first)
        return low + fraction * (gather(entries, first + 1) - low)

    if len(axes) == 1 and all(point.is_constant() for point in points):
        return column(np.interp([float(point) for point in points], axes[0], entries))
    if len(axes) == 1:
        return column(*(along(*_locate(axes[0], point)) for point in points))
    (row, down), (cell, across) = map(_locate, axes, points)
    upper, lower = (along((row + k) * shape[1] + cell, across) for k in (0, 1))
    return upper + down * (lower - upper)


def _locate(axis: np.ndarray, point: ca.SX) -> tuple[ca.SX, ca.SX]:
    """The cell that holds the point, and how far across the cell it lies."""
    # Unlike fmin and fmax, this lets a NaN through to the result.
    point = ca.if_else(point < axis[0], axis[0], ca.if_else(point > axis[-1], axis[-1], point))
    cells, widths = len(axis) - 1, np.diff(axis)
    if np.allclose(widths, widths[0], rtol=1e-12, atol=0):
        position = (point - axis[0]) * (cells / (axis[-1] - axis[0]))
        cell = ca.fmin(ca.floor(position), cells - 1)
        return cell, position - cell
    cell = ca.SX(0)
    for bit in reversed(range((cells - 1).bit_length())):
        probe = ca.fmin(cell + 2**bit, cells - 1)
        cell = ca.if_else(gather(axis.tolist(), probe) <= point, probe, cell)
    return cell, (point - gather(axis.tolist(), cell)) * gather((1 / widths).tolist(), cell)
