"""Running a compiled scan on all cores."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vglgen.compiler.lowering import VECTOR_BYTES, lower, weight_count
from vglgen.compiler.numbers import FORMATS, Precision
from vglgen.compiler.scan import Port, Scan
from vglgen.compiler.toolchain import interface, load_library

_DECLARATIONS = """
long long scratch_bytes(long long steps);
void run(void **arrays, long long *job, void *scratch, int wait);
"""
_FLAGS = ("-O2", "-march=native", "-ffp-contract=fast", "-Wno-psabi")
_MOST_TASKS = 32
_scratch = threading.local()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _workers(process: int) -> ThreadPoolExecutor:
    """One pool per process, since threads do not survive a fork."""
    return ThreadPoolExecutor(_MOST_TASKS, thread_name_prefix="vglgen")


class Launch(NamedTuple):
    """A kernel with its arguments. Each run overwrites the same output arrays."""

    run: Callable[[], None]
    arrays: dict[str, np.ndarray]


class Kernel:
    """A scan compiled for this CPU, with one row in each SIMD lane.

    The rows are cut into tasks by their count alone, so the thread count never changes a result.
    """

    def __init__(self, scan: Scan, precision: Precision = "float", threads: int | None = None):
        format = FORMATS[precision]
        self.dtype = format.dtype
        self.lanes = VECTOR_BYTES * 8 // format.width
        self.threads = threads or available_cores()
        self._reads, self._writes = scan.reads, scan.writes
        self._weights, self._learns = weight_count(scan), bool(scan.updates)
        self._ffi = interface(_DECLARATIONS)
        source = {"kernel.c": lower(scan, format).encode()}
        self._library = load_library(source, _FLAGS, self._ffi)

    def __call__(
        self, rows: int, steps: int = 0, weights: ArrayLike = (), **inputs: ArrayLike
    ) -> dict[str, np.ndarray]:
        """The scan's outputs by name. `gradients` has one line per task; their sum is the whole."""
        launch = self.bind(rows, steps, weights, **inputs)
        launch.run()
        return launch.arrays

    def bind(
        self, rows: int, steps: int = 0, weights: ArrayLike = (), **inputs: ArrayLike
    ) -> Launch:
        """A call that can be repeated at almost no cost in Python.

        Contiguous arrays of the kernel's type and exact shape, in whole blocks of rows, are not
        copied, so each run sees what they hold then.
        """
        blocks, ragged = divmod(rows, self.lanes)
        stride = (blocks + bool(ragged)) * self.lanes
        whole_tasks = min(blocks, _MOST_TASKS)
        tasks = whole_tasks + bool(ragged)
        weights = np.ascontiguousarray(weights, self.dtype)
        if weights.size < self._weights:
            raise ValueError(f"The kernel reads {self._weights} weights, not {weights.size}")
        gradients = np.zeros((tasks, self._weights * self._learns), self.dtype)
        ports = {
            p.name: self._laid_out(p, inputs[p.name], rows, steps, stride) for p in self._reads
        }
        for port in self._writes:
            if port.name not in ports:
                ports[port.name] = np.zeros(_shape(port, steps, stride), self.dtype)
            elif ports[port.name] is not inputs[port.name]:
                raise ValueError(f"'{port.name}' cannot be updated in place")

        buffers = [self._ffi.from_buffer(array) for array in (weights, gradients, *ports.values())]
        arrays = self._ffi.new("void *[]", buffers)
        helpers = min(self.threads, tasks) - 1

        def run() -> None:
            job = self._ffi.new("long long[7]", (0, 0, tasks, whole_tasks, rows, stride, steps))
            for _ in range(helpers):
                # A worker that wakes too late finds no task left, so nobody waits for it.
                _workers(os.getpid()).submit(self._work, arrays, job, buffers, steps, False)
            self._work(arrays, job, buffers, steps, True)

        outputs = {port.name: ports[port.name][..., :rows] for port in self._writes}
        return Launch(run, outputs | {"gradients": gradients})

    def _work(self, arrays: Any, job: Any, keep_alive: list[Any], steps: int, wait: bool) -> None:
        size = self._library.scratch_bytes(steps)
        if getattr(_scratch, "size", 0) < size:
            _scratch.size, _scratch.memory = size, self._ffi.from_buffer(np.empty(size, np.uint8))
        self._library.run(arrays, job, _scratch.memory, wait)

    def _laid_out(
        self, port: Port, value: ArrayLike, rows: int, steps: int, stride: int
    ) -> np.ndarray:
        array, shape = np.asarray(value, self.dtype), _shape(port, steps, rows)
        if array.shape != shape:
            array = np.broadcast_to(array, shape)
        if port.extent != "shared" and stride != rows:
            array = array.take(np.arange(stride), axis=-1, mode="clip")
        return np.ascontiguousarray(array)


def _shape(port: Port, steps: int, rows: int) -> tuple[int, ...]:
    size = len(port.nodes)
    return {"shared": (size,), "row": (size, rows), "step": (steps, size, rows)}[port.extent]
