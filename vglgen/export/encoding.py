"""Between reals in the model's units, and the numbers that the emitted C takes and gives."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from vglgen.compiler.fixed.integers import MOST, NO_VALUE
from vglgen.compiler.numbers import FORMATS, Precision
from vglgen.errors import CheckFailed
from vglgen.problem import Problem


class Encoding:
    """The arrays are "x", "p", "u" and the step's "input", which is `y` if there are sensors."""

    def __init__(
        self, problem: Problem, sources: Mapping[str, bytes], precision: Precision
    ) -> None:
        signals = problem.inputs, problem.states, problem.told, problem.controls
        self.sizes = dict(zip(("input", "x", "p", "u"), map(len, signals), strict=True))
        self.fixed = precision == "fixed"
        self.c_type = "int32_t" if self.fixed else precision
        self.dtype: type[Any] = np.int32 if self.fixed else FORMATS[precision].dtype
        self.shifts: dict[str, np.ndarray] = {}
        for array, size in self.sizes.items() if self.fixed else ():
            letter = ("y" if problem.sensors else "x") if array == "input" else array
            macro = f"{problem.name}_{letter}_SHIFTS".upper()
            pattern = rf"#define\s+{macro}\s*\{{([^}}]*)\}}".encode()
            found = re.search(pattern, sources[f"{problem.name}.h"])
            shifts = re.findall(rb"-?\d{1,3}", found[1]) if found else []
            if len(shifts) != max(size, 1):
                raise CheckFailed(f"{macro} in the header was edited. Run 'vglgen emit-c'.")
            self.shifts[array] = np.array([int(shift) for shift in shifts[:size]], np.intc)

    def encoded(self, array: str, values: np.ndarray) -> np.ndarray:
        """The elements are along the last axis. In fixed point, what is not finite is missing."""
        with np.errstate(over="ignore", invalid="ignore"):
            if not self.fixed:
                return np.asarray(values, self.dtype)
            whole = np.rint(np.ldexp(np.asarray(values, float), self.shifts[array]))
            return np.where(np.isfinite(values), whole.clip(-MOST, MOST), NO_VALUE).astype(np.int32)

    def decoded(self, array: str, numbers: np.ndarray) -> np.ndarray:
        return np.ldexp(numbers.astype(float), -self.shifts[array]) if self.fixed else numbers
