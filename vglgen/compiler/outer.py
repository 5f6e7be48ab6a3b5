"""Where a kernel sums the outer products that make up the gradient of its weights."""

from typing import NamedTuple

from vglgen.compiler.graph import Dense

_FEWEST_ACROSS = 12  # outputs, below which transposing the inputs does not pay


class Factor(NamedTuple):
    """The C for an array at step `t`, and for the distance to the next step's."""

    array: str
    stride: str


class GradientSums:
    """A wide matrix is summed across the lanes at each step, and so stays small enough for the
    cache. Anything else is summed along the steps, in `g`, and across the lanes once per task."""

    def __init__(self, lanes: int) -> None:
        self._lanes = lanes
        self.each_step: list[str] = []
        self.each_ring: list[str] = []
        self.across_shapes: dict[tuple[int, int], None] = {}
        self.along_shapes: dict[tuple[int, int], None] = {}
        self.places: dict[tuple[int, int], int] = {}  # in `g`, by the weights' offset and count
        self.size = 0

    def add(self, layer: Dense, y: Factor, x: Factor) -> None:
        inputs, outputs = layer.inputs, layer.outputs
        if inputs % self._lanes == 0 and outputs >= _FEWEST_ACROSS:
            self.across_shapes[inputs, outputs] = None
            self.each_step.append(
                f"across_{inputs}_{outputs}(total + {layer.offset}, live, {y.array}, {x.array});"
            )
        else:
            self._along(layer.offset, inputs, outputs, y, x)
        if layer.bias:
            self._along(layer.bias_offset, outputs, 1, Factor("&one", "0"), y)

    def _along(self, offset: int, inputs: int, outputs: int, y: Factor, x: Factor) -> None:
        place = self.places.setdefault((offset, inputs * outputs), self.size)
        self.size = max(self.size, place + inputs * outputs)
        self.along_shapes[inputs, outputs] = None
        self.each_ring.append(
            f"along_{inputs}_{outputs}(scratch->g + {place}, pending, {', '.join((*y, *x))});"
        )
