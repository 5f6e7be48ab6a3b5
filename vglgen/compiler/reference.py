"""CasADi's own float64 evaluation, over many columns at once."""

from collections.abc import Sequence

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from vglgen.compiler.symbolic import column
from vglgen.limits import available_cores

_WORTH_THREADS = 200_000  # operations in a call


class Batched:
    """Expressions as a function of arrays of shape (size, n). Matrices come back flattened."""

    def __init__(self, inputs: Sequence[ca.SX], outputs: Sequence[ca.SX]) -> None:
        self._sizes = [symbols.numel() for symbols in inputs]
        self._splits = np.cumsum([0, *(value.numel() for value in outputs)])
        self._function = ca.Function("batched", [column(*inputs)], [column(*outputs)])
        self._mapped: dict[int, ca.Function] = {}

    def __call__(self, *arrays: ArrayLike) -> list[np.ndarray]:
        """An input of shape (size,) serves every column."""
        columns = [np.asarray(a, float) for a in arrays]
        count = max((a.shape[1] for a in columns if a.ndim == 2), default=1)
        packed, row = np.empty((count, sum(self._sizes))), 0
        for size, array in zip(self._sizes, columns, strict=True):
            packed[:, row : row + size] = array.T
            row += size
        result = np.empty((count, self._splits[-1]))
        if result.size:
            if count not in self._mapped:
                self._mapped[count] = self._map(count)
            # Buffers spare the slow copies between NumPy and CasADi's matrices.
            buffer, run = self._mapped[count].buffer()
            buffer.set_arg(0, packed.ravel().data)
            buffer.set_res(0, result.ravel().data)
            run()
        return [result.T[a:b] for a, b in zip(self._splits, self._splits[1:], strict=False)]

    def _map(self, count: int) -> ca.Function:
        functions = [self._function, *self._function.find_functions()]
        operations = sum(f.n_instructions() for f in functions if f.is_a("SXFunction"))
        if count * operations < _WORTH_THREADS:
            return self._function.map(count)
        return self._function.map(count, "thread", min(available_cores(), count))
