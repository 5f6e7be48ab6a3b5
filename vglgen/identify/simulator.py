"""Free simulation and its exact sensitivities, compiled, with one window in each SIMD lane."""

from collections.abc import Iterator

import casadi as ca
import numpy as np

from vglgen.compiler.kernel import Kernel
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column
from vglgen.identify.plant import Plant, Scaling

LANES = 8
_CHUNK = 2**21  # sensitivities in one call, where the windows are short enough


class Simulator:
    """`constants` is (candidates, ·), and `first` (candidates, windows, ·)."""

    def __init__(self, plant: Plant, scalings: list[Scaling], threads: int | None) -> None:
        self.plant, self.scalings, self.threads = plant, scalings, threads
        self.width = plant.offsets[-1] + len(plant.states)
        self._plain, self._sensitive = (
            Kernel(_scan(plant, sensitive), "double", threads) for sensitive in (False, True)
        )

    def run(
        self, constants: np.ndarray, first: np.ndarray, drive: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The outputs and the states, as (candidates, windows, steps, ·)."""
        found = self._call(self._plain, constants, first, drive)
        return found["outputs"], found["states"]

    def sensitivities(
        self, constants: np.ndarray, first: np.ndarray, drive: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For some windows at a time: the outputs' derivatives by the constants and the first
        state, as (candidates, windows, steps, outputs, ·), and the last state's by the first."""
        (count, windows, nx), steps, ny = first.shape, drive.shape[1], len(self.plant.outputs)
        each = max(_CHUNK // (steps * ny * self.width * LANES), 1) * LANES
        each = max(each // count, 1)
        for part in (slice(k, k + each) for k in range(0, windows, each)):
            found = self._call(self._sensitive, constants, first[:, part], drive[part])
            jacobian = found["jacobian"].reshape(count, -1, steps, ny, self.width)
            yield part, jacobian, found["transition"].reshape(count, -1, nx, nx)

    def _call(
        self, kernel: Kernel, constants: np.ndarray, first: np.ndarray, drive: np.ndarray
    ) -> dict[str, np.ndarray]:
        count, windows, nx = first.shape
        rows = count * windows
        lanes = np.minimum(np.arange(-(-rows // LANES) * LANES), rows - 1)
        found = kernel(
            len(lanes),
            drive.shape[1],
            constants=constants[lanes // windows].T,
            first=first.reshape(rows, nx)[lanes].T,
            drive=drive[lanes % windows].transpose(1, 2, 0),
            scalings=np.hstack([[], *(part for scaling in self.scalings for part in scaling)]),
        )
        return {
            name: np.moveaxis(value, -1, 0)[:rows].reshape(count, windows, *value.shape[:-1])
            for name, value in found.items()
            if name != "gradients"
        }


def _scan(plant: Plant, sensitive: bool) -> Scan:
    scan, nx, count = Scan(), len(plant.states), plant.offsets[-1]
    constants, state = scan.row("constants", count), scan.carry(scan.row("first", nx))
    drive = scan.stream("drive", plant.input_count + 1)
    ends = np.cumsum([0, *(shape.inputs for shape in plant.shapes for _ in range(2))]).tolist()
    parts = ca.vertsplit(scan.shared("scalings", ends[-1]), ends)
    scalings = [Scaling(*pair) for pair in zip(parts[::2], parts[1::2], strict=True)]

    signals, h = plant.signals(state, drive[:-1], constants), drive[-1]
    moved = plant.step(signals, h, constants, scalings)
    following = ca.if_else(h > 0, column(moved, state[moved.numel() :, 0]), state)
    outputs = plant.measured(signals)
    scan.advance(state, following)
    if not sensitive:
        scan.record("outputs", outputs)
        scan.record("states", state)
        return scan

    carried = scan.carry(column(ca.horzcat(ca.SX(nx, count), ca.SX.eye(nx))))
    tangents = ca.reshape(carried, nx, count + nx)

    def pushed(value: ca.SX) -> ca.SX:
        partials = scan.jacobian(value, column(state, constants))
        direct = ca.horzcat(partials[:, nx:], ca.SX(value.numel(), nx))
        return partials[:, :nx] @ tangents + direct

    scan.advance(carried, column(pushed(following)))
    scan.record("jacobian", column(pushed(outputs).T))
    scan.result("transition", column(tangents[:, count:].T))
    return scan
