"""Running a compiled scan on all cores."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike

from vglgen.compiler.crew import MOST_TASKS, crew, crew_ffi
from vglgen.compiler.lowering import VECTOR_BYTES, lower, weight_count
from vglgen.compiler.numbers import FORMATS, Precision
from vglgen.compiler.scan import Port, Scan
from vglgen.compiler.threads import allowed_threads
from vglgen.compiler.toolchain import cpu_flags, host_compiler, load_library

_FLAGS = ("-O2", "-ffp-contract=fast", "-Wno-psabi")
_MOST_SCRATCH = 2**30  # bytes; fewer threads are used where their tapes would pass this
_loading: WeakSet[Future] = WeakSet()
if hasattr(os, "register_at_fork"):  # a child would wait for a thread that it does not have
    os.register_at_fork(before=lambda: wait(list(_loading)))


def load_kernel(files: dict[str, str]) -> Any:
    """A library for this CPU, whose tasks a crew can run."""
    sources = {name: text.encode() for name, text in files.items()}
    return load_library(sources, (*_FLAGS, *cpu_flags(host_compiler())), crew_ffi())


class Launch(NamedTuple):
    """A kernel with its arguments. Each run overwrites the same output arrays."""

    run: Callable[[], None]
    arrays: dict[str, np.ndarray]
    inputs: dict[str, np.ndarray]  # what it reads, with the weights


class Kernel:
    """A scan compiled for this CPU, with one row in each SIMD lane.

    The rows are cut into tasks by their count alone, so the thread count never changes a result.
    """

    def __init__(self, scan: Scan, precision: Precision = "float", threads: int | None = None):
        format = FORMATS[precision]
        self.dtype = format.dtype
        self.lanes = VECTOR_BYTES * 8 // format.width
        self.threads = threads or allowed_threads()
        self._reads, self._writes = scan.reads, scan.writes
        self._weights, self._learns = weight_count(scan), bool(scan.updates)
        # The caller goes on, often to its next kernel, until the first run needs this one.
        background = ThreadPoolExecutor(1)
        self._library = background.submit(load_kernel, lower(scan, format))
        background.shutdown(wait=False)
        _loading.add(self._library)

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
        whole_tasks = min(blocks, MOST_TASKS)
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

        ffi = crew_ffi()
        buffers = [ffi.from_buffer(array) for array in (weights, gradients, *ports.values())]
        arrays, library = ffi.new("void *[]", buffers), self._library.result()
        size = library.scratch_bytes(steps)
        helpers = max(min(self.threads, tasks, _MOST_SCRATCH // size) - 1, 0)
        job = ffi.new("job_t *", (arrays, tasks, whole_tasks, rows, stride, steps, helpers, size))

        def run(kept_alive: object = (buffers, arrays)) -> None:
            crew.run(library, job)

        outputs = {port.name: ports[port.name][..., :rows] for port in self._writes}
        read = {
            port.name: ports[port.name][..., : None if port.extent == "shared" else rows]
            for port in self._reads
        }
        return Launch(run, outputs | {"gradients": gradients}, read | {"weights": weights})

    def _laid_out(
        self, port: Port, value: ArrayLike, rows: int, steps: int, stride: int
    ) -> np.ndarray:
        shape, padded = _shape(port, steps, rows), stride != rows and port.extent != "shared"
        if isinstance(value, np.ndarray) and value.shape == shape and not padded:
            return np.ascontiguousarray(value, self.dtype)
        array = np.empty(shape, self.dtype)
        array[...] = value
        return array.take(np.arange(stride), axis=-1, mode="clip") if padded else array


class RepeatedKernel(Kernel):
    """For a loop of small calls, which then cost little in Python. They share their arrays, so a
    call's results last only until the next, and steps that it did not take are not cleared."""

    _size: tuple[int, int] | None = None

    def __call__(
        self, rows: int, steps: int = 0, weights: ArrayLike = (), **inputs: ArrayLike
    ) -> dict[str, np.ndarray]:
        inputs["weights"] = weights
        if self._size != (rows, steps):
            own = {name: np.array(value) for name, value in inputs.items()}
            self._size, self._launch = (rows, steps), self.bind(rows, steps, **own)
        run, outputs, read = self._launch
        for name, array in read.items():
            array[...] = inputs[name]
        run()
        return outputs


def _shape(port: Port, steps: int, rows: int) -> tuple[int, ...]:
    size = len(port.nodes)
    if port.extent == "shared":
        return (size,)
    return (size, rows) if port.extent == "row" else (steps, size, rows)
