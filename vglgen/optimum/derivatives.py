"""The derivatives of a shooting problem, for IPOPT, with all its stages evaluated side by side.

CasADi's own would write out a stage's whole Hessian, and then evaluate it a number at a time.
"""

from collections.abc import Callable, Sequence
from typing import Any

import casadi as ca
import numpy as np

from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column

_NUDGE = 2.0**-24  # of a scaled variable
_MOST_EXACT = 2000  # operations in a stage
_KINKS = {ca.OP_LT, ca.OP_LE, ca.OP_EQ, ca.OP_NE, ca.OP_FABS, ca.OP_SIGN, ca.OP_COPYSIGN}
_KINKS |= {ca.OP_FMIN, ca.OP_FMAX, ca.OP_FLOOR, ca.OP_CEIL, ca.OP_FMOD, ca.OP_REMAINDER}
_MOST_NUMBERS = 2**21  # in the arrays of one call, which bounds the memory


class _Stagewise:
    """The nonzeros of a stage's Jacobian (without its cost) and Hessian, at many points.

    Rows, or columns, that share no nonzero share one product with a vector. A large Hessian
    is a difference of gradients, which costs a third as much, unless a kink would spoil that.
    """

    def __init__(self, stage: ca.Function) -> None:
        z, context = (ca.SX.sym("z", stage.nnz_in(i)) for i in range(2))
        values = column(*stage.call([z, context]))
        weights, way = ca.SX.sym("weights", values.numel()), ca.SX.sym("way", z.numel())
        gradient = column(ca.gradient(ca.dot(weights, values), z))
        self.jacobian_sparsity = ca.jacobian_sparsity(values[:-1, 0], z)
        pattern = ca.jacobian_sparsity(gradient, z)
        pattern += pattern.T
        self.hessian_sparsity = ca.triu(pattern)
        self._rows, self._columns = _colours(self.jacobian_sparsity.T), _colours(pattern)
        self._gradient = Batched([z, context, weights], [gradient], vectorised=True)
        self._curvature = None
        if not _large_and_smooth(stage):
            product = column(ca.jtimes(gradient, z, way))
            self._curvature = Batched([z, context, weights, way], [product], vectorised=True)

    def gradient(self, z: np.ndarray, context: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._gradient(z, context, weights)[0]

    def jacobian(self, z: np.ndarray, context: np.ndarray) -> np.ndarray:
        """Of shape (nonzeros, points), for points that are the columns of `z`."""

        def products(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
            return self.gradient(z[:, points], context, np.vstack([weights, 0 * points]))

        rows, columns = self.jacobian_sparsity.get_triplet()
        return _entries(products, self._rows, z.shape[1], columns, rows)

    def hessian(self, z: np.ndarray, context: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The upper triangle for the weighted sum of the outputs, shaped as `jacobian` is."""
        base = np.zeros(0) if self._curvature else self.gradient(z, context, weights)

        def products(points: np.ndarray, ways: np.ndarray) -> np.ndarray:
            if self._curvature:
                return self._curvature(z[:, points], context, weights[:, points], ways)[0]
            moved = self.gradient(z[:, points] + _NUDGE * ways, context, weights[:, points])
            return (moved - base[:, points]) / _NUDGE

        return _entries(products, self._columns, z.shape[1], *self.hessian_sparsity.get_triplet())


def _large_and_smooth(stage: ca.Function) -> bool:
    parts = [f for f in (stage, *stage.find_functions()) if f.is_a("SXFunction")]
    codes = [f.instruction_id(k) for f in parts for k in range(f.n_instructions())]
    return len(codes) > _MOST_EXACT and _KINKS.isdisjoint(codes)


def _colours(pattern: ca.Sparsity) -> np.ndarray:
    """A row for each column, with a 1 for the group that it belongs to."""
    return ca.DM(pattern.uni_coloring(), 1).full()


def _entries(
    products: Callable[[np.ndarray, np.ndarray], np.ndarray],
    colours: np.ndarray,
    count: int,
    rows: Sequence[int],
    columns: Sequence[int],
) -> np.ndarray:
    """Entries of the matrix at each point, from its products with the columns of `colours`."""
    found, groups = np.empty((len(rows), count)), colours.shape[1]
    chosen = np.array(rows, int), colours.argmax(axis=1)[np.array(columns, int)]
    at_once = max(_MOST_NUMBERS // colours.size, 1)
    for first in range(0, count, at_once):
        points = np.arange(first, min(first + at_once, count))
        values = products(np.tile(points, groups), colours.repeat(len(points), axis=1))
        found[:, first : first + at_once] = values.reshape(-1, groups, len(points))[chosen]
    return found


class _Numpy(ca.Callback):
    """A CasADi function of dense vectors, whose one output has the nonzeros that Python gives."""

    def __init__(
        self, function: Callable[..., np.ndarray], inputs: Sequence[int], output: ca.Sparsity
    ) -> None:
        super().__init__()
        self._function, self._inputs, self._output = function, inputs, output
        self.error: Exception | None = None
        self.construct("numpy", {})

    def get_n_in(self) -> int:
        return len(self._inputs)

    def get_sparsity_in(self, i: int) -> ca.Sparsity:
        return ca.Sparsity.dense(self._inputs[i])

    def get_sparsity_out(self, i: int) -> ca.Sparsity:
        return self._output

    def has_eval_buffer(self) -> bool:
        return True

    def eval_buffer(self, given: Any, results: Any) -> int:
        try:
            arrays = [
                np.frombuffer(memory) if memory else np.zeros(size)
                for memory, size in zip(given, self._inputs, strict=True)
            ]
            if results[0]:
                with np.errstate(all="ignore"):
                    np.frombuffer(results[0])[:] = self._function(*arrays).ravel("F")
        except Exception as error:
            self.error = error
            return 1
        return 0


class StageDerivatives:
    """For a `stage(z, context)` that gives some rows of constraints and then one cost.

    The methods give expressions in `z`, which has a column for each stage, and in `context`.
    """

    def __init__(self, stage: ca.Function, z: ca.MX, context: ca.MX) -> None:
        self._stage, self._z, self._context = _Stagewise(stage), z, context
        self._callbacks: list[_Numpy] = []  # CasADi does not keep them alive

    def gradient(self, weights: ca.MX) -> ca.MX:
        """Of the sum of the stages' outputs, times their `weights`."""
        return self._called(self._stage.gradient, ca.Sparsity.dense(self._z.numel()), weights)

    def jacobian(self) -> ca.MX:
        """Of the constraints."""
        return self._called(self._stage.jacobian, self._blocks(self._stage.jacobian_sparsity))

    def hessian(self, weights: ca.MX) -> ca.MX:
        """The upper triangle, for the same sum as `gradient`."""
        blocks = self._blocks(self._stage.hessian_sparsity)
        return self._called(self._stage.hessian, blocks, weights)

    def check(self) -> None:
        """A solver makes a mere failure of an exception, which is raised again here."""
        for callback in self._callbacks:
            if callback.error:
                raise callback.error

    def _blocks(self, block: ca.Sparsity) -> ca.Sparsity:
        return ca.diagcat(*[block] * self._z.shape[1])

    def _called(self, method: Callable[..., np.ndarray], out: ca.Sparsity, *more: ca.MX) -> ca.MX:
        given, stages = [self._z, self._context, *more], self._z.shape[1]

        def by_stages(z: np.ndarray, context: np.ndarray, *more: np.ndarray) -> np.ndarray:
            z, *others = (each.reshape(stages, -1).T for each in (z, *more))
            return method(z, context, *others)

        self._callbacks.append(_Numpy(by_stages, [each.numel() for each in given], out))
        return self._callbacks[-1](*map(ca.vec, given))
