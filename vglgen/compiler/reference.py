"""CasADi's own float64 evaluation, over many columns at once."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from vglgen.compiler.interpreter import BLOCK, Interpreter
from vglgen.compiler.symbolic import column
from vglgen.compiler.threads import allowed_threads

_WORTH_THREADS, _WORTH_VECTORS = 200_000, 100_000  # operations in a call
_FEWEST_IN_VECTORS = 6  # columns


class Batched:
    """Expressions as a function of arrays of shape (size, n). Matrices come back flattened.

    If `vectorised`, large calls go to the `Interpreter`. It is about ten times as fast, but shares
    its arithmetic with the emitted C, and so cannot be the reference for that.
    """

    def __init__(
        self, inputs: Sequence[ca.SX], outputs: Sequence[ca.SX], vectorised: bool = False
    ) -> None:
        self._inputs, self._outputs = _slices(inputs), _slices(outputs)
        self._function = ca.Function("batched", [column(*inputs)], [column(*outputs)])
        self._sizes, self._vectorised = (
            (self._function.nnz_in(), self._function.nnz_out()),
            vectorised,
        )
        self._mapped: dict[tuple[int, int], tuple] = {}

    def __call__(self, *arrays: ArrayLike) -> list[np.ndarray]:
        """An input of shape (size,) serves every column."""
        columns = [np.asarray(a, float) for a in arrays]
        count = max([a.shape[1] for a in columns if a.ndim == 2], default=1)
        vectors = self._vectorised and count >= _FEWEST_IN_VECTORS
        if vectors := vectors and count * self._operations >= _WORTH_VECTORS:
            padded = np.zeros((self._sizes[0], -(-count // BLOCK) * BLOCK))
        packed = padded.T[:count] if vectors else np.empty((count, self._sizes[0]))
        for rows, array in zip(self._inputs, columns, strict=True):
            packed[:, rows] = array.T
        result = self._interpreter(padded)[:, :count] if vectors else self._evaluated(packed).T
        return [result[rows] for rows in self._outputs]

    def _evaluated(self, packed: np.ndarray) -> np.ndarray:
        count = len(packed)
        result = np.empty((count, self._sizes[1]))
        if not result.size:
            return result
        threads = min(allowed_threads(), count) if count * self._operations >= _WORTH_THREADS else 1
        if (count, threads) not in self._mapped:
            shared = ("thread", threads) if threads > 1 else ()
            # Buffers spare the slow copies between NumPy and CasADi's matrices.
            self._mapped[count, threads] = self._function.map(count, *shared).buffer()
        buffer, run = self._mapped[count, threads]
        buffer.set_arg(0, packed.ravel().data)
        buffer.set_res(0, result.ravel().data)
        run()
        return result

    @cached_property
    def _operations(self) -> int:
        functions = [self._function, *self._function.find_functions()]
        return sum(f.n_instructions() for f in functions if f.is_a("SXFunction"))

    @cached_property
    def _interpreter(self) -> Interpreter:
        return Interpreter(self._function)


def _slices(parts: Sequence[ca.SX]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate((p.numel() for p in parts), initial=0))]
