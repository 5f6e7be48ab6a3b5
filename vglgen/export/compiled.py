"""The emitted C, compiled for this machine and called through cffi."""

from collections.abc import Mapping

import numpy as np

from vglgen.compiler.numbers import Precision
from vglgen.compiler.templates import render
from vglgen.compiler.toolchain import interface, load_library
from vglgen.export.encoding import Encoding
from vglgen.loop.system import System

BAD_INPUT, OUTSIDE_REGION, SENSOR_FAULT = 1, 2, 4
# Without contraction, every IEEE 754 machine computes the same bits.
FLAGS = ("-std=c99", "-O2", "-ffp-contract=off")
_DECLARATIONS = """
long memory_bytes(void);
void reset_all(void *memories, long count, const void *applied);
void step_all(void *memories, long count, const void *x, const void *p, void *u, void *flags);
void applied_all(void *memories, long count, const void *u);
void estimate_all(void *memories, long count, void *x);
"""


class CompiledController:
    """Any number of independent copies of a C controller. Arrays have one row per copy.

    They hold reals in the model's units, whatever numbers the C takes.
    """

    def __init__(self, system: System, sources: Mapping[str, bytes], precision: Precision) -> None:
        self.system = system
        self.encoding = Encoding(system.problem, sources, precision)
        self.dtype = self.encoding.dtype
        harness = render(
            "harness.c.j2",
            name=system.problem.name,
            real=self.encoding.c_type,
            estimates=bool(system.problem.sensors),
        )
        self.inputs, self.told = system.input_rows(), len(system.problem.told)
        self.parameters = system.told_rows
        self._ffi = interface(_DECLARATIONS)
        self._library = load_library({**sources, "_harness.c": harness.encode()}, FLAGS, self._ffi)
        self.memory_bytes: int = self._library.memory_bytes()
        self.reset(1)

    def reset(self, count: int, applied: np.ndarray | None = None) -> None:
        self._count = count
        self._memories = self._ffi.new("double[]", count * self.memory_bytes // 8 + 1)
        given = self._ffi.NULL if applied is None else self._rows("u", applied)
        self._library.reset_all(self._memories, count, given)

    @property
    def words(self) -> np.ndarray:
        """In fixed point, each copy's memory is a row of integers. Writing to this changes them."""
        buffer = self._ffi.buffer(self._memories, self._count * self.memory_bytes)
        return np.frombuffer(buffer, np.int32).reshape(self._count, -1)

    def restart(self, rows: np.ndarray) -> None:
        """Reset only the copies with these indices."""
        first = self._ffi.cast("char *", self._memories)
        for row in rows.tolist():
            self._library.reset_all(first + row * self.memory_bytes, 1, self._ffi.NULL)

    def step(self, x: np.ndarray, p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The commands and the flags."""
        u, flags = (
            np.empty((self._count, self.system.nu), self.dtype),
            np.empty(self._count, np.intc),
        )
        inputs = self._rows("input", x), self._rows("p", p)
        outputs = map(self._ffi.from_buffer, (u, flags))
        self._library.step_all(self._memories, self._count, *inputs, *outputs)
        return self.encoding.decoded("u", u), flags

    def estimates(self) -> np.ndarray:
        x = np.empty((self._count, self.system.nx), self.dtype)
        self._library.estimate_all(self._memories, self._count, self._ffi.from_buffer(x))
        return self.encoding.decoded("x", x)

    def applied(self, u: np.ndarray) -> None:
        self._library.applied_all(self._memories, self._count, self._rows("u", u))

    def drive(self, seen: np.ndarray, p: np.ndarray) -> np.ndarray:
        """A step as `ReferencePlant.run` calls it. The C keeps its own memory."""
        return self.step(seen[self.inputs].T, self.system.moves.still(p)[self.parameters].T)[
            0
        ].T.astype(float)

    def _rows(self, array: str, values: np.ndarray) -> object:
        rows = np.empty((self._count, self.encoding.sizes[array]), self.dtype)
        rows[:] = self.encoding.encoded(array, values)
        return self._ffi.from_buffer(rows)
